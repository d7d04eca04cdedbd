const NOTHING = { path: [null], names: [] };

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// A view is packed as a wide and a narrow form, each a spec with its data in columns, and its groups.
function withRows(spec) {
  const rows = (columns) => (Object.values(columns)[0] ?? []).map((_, index) =>
    Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column[index]])));
  return { ...spec, layer: spec.layer.map((layer) => ({ ...layer, data: { values: rows(layer.data) } })) };
}

// A path holds the groups that are open, after null for the whole. This lists the views' paths, the shortest first.
function pathsIn(charts) {
  const paths = new Map([[null, [null]]]);
  for (const [group, path] of paths) {
    for (const inner of charts.get(group)[0][1]) {
      if (charts.has(inner) && !paths.has(inner)) paths.set(inner, [...path, inner]);
    }
  }
  return [...paths.values()];
}

// Finds the closest view of a node, or of a pod's node. A pod with no node is sought in the widest view.
function locate(charts, { name, node, workload }) {
  const having = (field, value) => (path) =>
    value && charts.get(path.at(-1))[0][0].layer.some((layer) => layer.data[field]?.includes(value));
  const paths = pathsIn(charts);
  const path = paths.findLast(having("node", node)) ?? paths.find(having("pod", name));
  if (path) return { path, names: [name, node].filter(Boolean) };
  return { path: paths.find(having("workload", workload)) ?? [null], names: [name, workload].filter(Boolean) };
}

function enliven(figure) {
  const [trail, holder] = figure.children;
  const unpacked = unpack(figure.dataset.specs).then((pairs) => new Map(pairs));
  let [path, found, drawn, shownKey, queue] = [[null], NOTHING, null, "", Promise.resolve()];

  // Changes take turns, so that a slow drawing cannot replace a later one.
  const change = (update) => (queue = queue.then(update).then(draw));
  const show = (next) => change(() => (path = next));

  async function draw() {
    const charts = await unpacked;
    const form = figure.clientWidth < figure.dataset.narrowBelow ? 1 : 0;
    // A view from further out also outlines the groups that lead to what was found.
    const marks = [...found.names, ...found.path.slice(path.length)];
    const key = JSON.stringify([form, path, marks]);
    if (key === shownKey) return;
    delete figure.dataset.group;
    const [spec, groups] = charts.get(path.at(-1))[form];
    const closed = groups.filter((group) => charts.has(group));
    const open = (group) => closed.includes(group) && show([...path, group]);

    // The old picture stays until the new one is whole, since the page may be printed at any moment.
    const sheet = element("div");
    const next = await vegaEmbed(sheet, { ...withRows(spec), params: [{ name: "found", value: marks }] });
    next.view.addEventListener("click", (_, item) => open(item?.datum?.group));
    next.view.addEventListener("mouseover", (_, item) => {
      sheet.style.cursor = closed.includes(item?.datum?.group) ? "pointer" : "";
    });
    drawn?.finalize();
    [drawn, shownKey] = [next, key];
    holder.replaceChildren(sheet);

    const back = path.slice(0, -1).map((group, depth) =>
      element("button", { textContent: group ?? "All", onclick: () => show(path.slice(0, depth + 1)) }));
    const menu = element("select", { ariaLabel: "Open a group", onchange: () => open(menu.value) });
    menu.append(new Option("Open a group, here or by a click…"), ...closed.map((group) => new Option(group, group)));
    trail.replaceChildren(...back);
    if (back.length || closed.length) trail.append(element("span", { textContent: path.at(-1) }));
    if (closed.length) trail.append(menu);
    figure.dataset.group = path.at(-1) ?? "";
    figure.dataset.found = marks[0] ?? "";
  }

  // An observer is also called once at the start.
  new ResizeObserver(() => change(() => {})).observe(figure);

  return async (sought) => {
    await change(async () => {
      found = sought ? locate(await unpacked, sought) : NOTHING;
      path = found.path;
    });
    if (!sought || !figure.closest("#map")) return;
    const marks = [...holder.querySelectorAll("path")];
    const having = (field, value) => value && marks.find((mark) => mark.__data__?.datum?.[field] === value);
    (having("pod", sought.name) ?? having("node", sought.node))?.scrollIntoView({ block: "nearest" });
  };
}

const markers = window.vegaEmbed ? [...document.querySelectorAll("figure[data-specs]")].map(enliven) : [];
