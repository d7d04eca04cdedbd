const TARGETS = ["pod", "node", "group"];
const SMALLEST_SCALE = 0.85;

// Every explorer on the page shares one copy.
function load(source) {
  globalThis.podfitVega ??= import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return globalThis.podfitVega;
}

function render({ model, el }) {
  const trail = el.appendChild(document.createElement("nav"));
  let holder = el.appendChild(document.createElement("figure"));
  let drawn;
  let turn = 0;

  function highlight() {
    const selected = model.get("selected");
    for (const mark of holder.querySelectorAll(".mark-rect > [data-target]")) {
      // A bar has a kind, and the lane behind it has none.
      const { pod, node } = mark.dataset;
      mark.classList.toggle("pf-selected", (mark.__data__.datum.kind ? pod : node) === selected);
    }
  }

  function drawTrail(path) {
    const steps = path.length ? ["Whole cluster", ...path] : [];
    trail.replaceChildren(...steps.map((textContent, depth) =>
      Object.assign(document.createElement("button"), {
        textContent, disabled: depth === path.length, onclick: () => model.send({ depth }),
      })));
  }

  function enliven(svg) {
    for (const mark of svg.querySelectorAll(".role-mark > *")) {
      const datum = mark.__data__?.datum ?? {};
      for (const target of TARGETS.filter((name) => datum[name])) {
        mark.dataset[target] = datum[target];
        mark.dataset.target = "";
      }
    }
    svg.style.minWidth = `${svg.getAttribute("width") * SMALLEST_SCALE}px`;
    svg.onclick = (event) => {
      const mark = event.target.closest("[data-target]");
      if (mark) model.send({ ...mark.dataset });
    };
  }

  async function draw() {
    const mine = ++turn;
    const [source, spec, path] = ["library", "spec", "path"].map((name) => model.get(name));
    if (!source || !spec) return;
    const fresh = document.createElement("figure");
    let result;
    try {
      const { vegaEmbed } = await load(source);
      const theme = document.body.dataset.jpThemeLight === "false" ? "dark" : "light";
      result = await vegaEmbed(fresh, JSON.parse(spec), { tooltip: { theme } });
      enliven(fresh.querySelector("svg"));
    } catch (error) {
      fresh.textContent = `The chart cannot be drawn: ${error.message}`;
    }
    if (mine !== turn) return result?.finalize();
    drawn?.finalize();
    // The mark under the pointer is about to go, and its tooltip would stay.
    document.getElementById("vg-tooltip-element")?.classList.remove("visible");
    drawn = result;
    holder.replaceWith(fresh);
    holder = fresh;
    drawTrail(path);
    highlight();
  }

  const dim = () => el.classList.toggle("pf-stale", model.get("is_stale"));
  model.on("change:spec", draw);
  model.on("change:path", () => drawTrail(model.get("path")));
  model.on("change:selected", highlight);
  model.on("change:is_stale", dim);
  dim();
  draw();
  return () => drawn?.finalize();
}
