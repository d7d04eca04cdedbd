const MOST_MATCHES = 6;
const MOST_ADDED_ROWS = 50;

// A name is found only where it stands whole, so that node-1 does not find node-10.
function wordsOf(cells) {
  return cells.flatMap((cell) => [cell, ...cell.split(/[\s,()]+/)]);
}

async function searchableTable(holder) {
  const [rest, items] = holder.dataset.unshown ? await unpack(holder.dataset.unshown) : [[], []];
  const body = holder.querySelector("tbody");
  const shown = [...body.rows];
  const texts = [...shown.map((row) => [...row.cells].map((cell) => cell.textContent)), ...rest];
  const fold = holder.closest("details");

  function added(cells) {
    const row = element("tr");
    row.append(...cells.map((text, index) =>
      element("td", { textContent: text, className: shown[0].cells[index].className })));
    return row;
  }

  // Marks the rows that have the name, and returns a link to the first. Rows that were left out come on top.
  return (name) => {
    const has = (cells, index) =>
      items[index]?.includes(name) || (cells.some((cell) => cell.includes(name)) && wordsOf(cells).includes(name));
    const hits = name ? texts.flatMap((cells, index) => (has(cells, index) ? [index] : [])) : [];
    const further = hits.filter((index) => index >= shown.length).slice(0, MOST_ADDED_ROWS).map((index) => added(texts[index]));
    const found = new Set([...further, ...hits.map((index) => shown[index]).filter(Boolean)]);
    body.replaceChildren(...further, ...shown);
    for (const row of body.rows) row.classList.toggle("found", found.has(row));
    if (!hits.length) return [];
    fold.open = true;
    const [first] = found;
    holder.scrollTop += first.getBoundingClientRect().top - holder.getBoundingClientRect().top - 40;
    const title = fold.querySelector("summary").firstChild.textContent.trim();
    return [element("button", {
      textContent: `${title} (${hits.length})`,
      title: fold.closest("section").querySelector("h2").textContent,
      onclick: () => first.scrollIntoView({ block: "center" }),
    })];
  };
}

async function enableSearch(search) {
  const [input, status] = search.children;
  const [index, ...tables] = await Promise.all([
    unpack(search.dataset.index),
    ...[...document.querySelectorAll("[data-unshown]")].map(searchableTable),
  ]);
  const everything = index.flatMap(([kind, words, node, workload, names]) =>
    names.map((name) => ({ kind, name, words, workload, node: kind === "node" ? name : node, lower: name.toLowerCase() })));
  const line = (...parts) => {
    const paragraph = element("p");
    paragraph.append(...parts);
    return paragraph;
  };

  function choose(chosen, matches) {
    const rows = tables.flatMap((mark) => mark(chosen?.name));
    markers.forEach((mark) => mark(chosen));
    if (!chosen) return status.replaceChildren(...(input.value.trim() ? [line("No node or pod has that in its name.")] : []));
    const others = matches.filter((match) => match !== chosen);
    const buttons = others.slice(0, MOST_MATCHES).map((match) =>
      element("button", { textContent: match.name, onclick: () => choose(match, matches) }));
    const more = others.length > MOST_MATCHES ? ` and ${(others.length - MOST_MATCHES).toLocaleString("en")} more` : "";
    status.replaceChildren(
      line(`The ${chosen.kind} `, element("strong", { textContent: chosen.name }), `: ${chosen.words}.`),
      ...(rows.length ? [line("In tables:", ...rows)] : []),
      ...(others.length ? [line("Other matches:", ...buttons, more)] : []),
    );
  }

  function find() {
    const text = input.value.trim().toLowerCase();
    const matches = text ? everything.filter(({ lower }) => lower.includes(text)) : [];
    const exact = matches.find(({ lower }) => lower === text) ?? matches.find(({ lower }) => lower.endsWith(`/${text}`));
    choose(exact ?? matches[0], matches);
  }

  let pause;
  input.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(find, 150);
  });
  search.hidden = false;
}

enableSearch(document.querySelector("search"));

// The style sheet unfolds tables on paper too, but not in older browsers.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((fold) => (fold.open = true)));
