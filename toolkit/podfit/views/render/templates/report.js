async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

async function enliven(figure) {
  const charts = new Map(await unpack(figure.dataset.specs));
  const [trail, holder] = figure.children;
  let drawn;

  // `path` holds the groups that are open, after null for the whole.
  async function show(path) {
    delete figure.dataset.group;
    const [spec, groups] = charts.get(path.at(-1));
    const closed = groups.filter((group) => charts.has(group));
    const open = (group) => closed.includes(group) && show([...path, group]);

    const back = path.slice(0, -1).map((group, depth) =>
      element("button", { textContent: group ?? "All", onclick: () => show(path.slice(0, depth + 1)) }));
    const menu = element("select", { ariaLabel: "Open a group", onchange: () => open(menu.value) });
    menu.append(new Option("Open a group, here or by a click…"), ...closed.map((group) => new Option(group, group)));
    trail.replaceChildren(...back);
    if (back.length || closed.length) trail.append(element("span", { textContent: path.at(-1) }));
    if (closed.length) trail.append(menu);

    drawn?.finalize();
    drawn = await vegaEmbed(holder, spec);
    drawn.view.addEventListener("click", (_, item) => open(item?.datum?.group));
    drawn.view.addEventListener("mouseover", (_, item) => {
      holder.querySelector("svg").style.cursor = closed.includes(item?.datum?.group) ? "pointer" : "";
    });
    figure.dataset.group = path.at(-1) ?? "";
  }

  await show([null]);
}

document.querySelectorAll("figure[data-specs]").forEach(enliven);
