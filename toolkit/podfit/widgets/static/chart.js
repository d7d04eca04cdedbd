// Draws the chart into the page's holder for it, and reports clicks and the holder's width.

const TARGETS = ["pod", "node", "group", "workload"];
const WIDTH_STEP = 20;
// For Vega's padding and a scroll bar.
const MARGIN = 26;

// Every explorer on the page shares one copy.
function loadVega(source) {
  globalThis.podfitVega ??= import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return globalThis.podfitVega;
}

function chartFor(root, model, send) {
  let wanted = {};
  let drawn;
  let lastView;
  let width = 0;

  const sizes = new ResizeObserver(([{ target }]) => {
    const now = Math.floor((target.offsetWidth - MARGIN) / WIDTH_STEP) * WIDTH_STEP;
    if (now > 0 && now !== width) send({ field: target.dataset.width, value: (width = now) });
  });

  function label(figure) {
    for (const mark of figure.querySelectorAll(".role-mark > *")) {
      const datum = mark.__data__?.datum ?? {};
      for (const target of TARGETS.filter((name) => datum[name])) {
        mark.dataset[target] = datum[target];
        mark.dataset.target = "";
      }
    }
  }

  async function outline() {
    const { view } = drawn ?? {};
    await view?.signal("found", model.get("_chart").found ?? []).runAsync();
  }

  async function draw(mine) {
    const { holder, spec } = mine;
    const figure = element("figure", {});
    let result;
    root.ariaBusy = true;
    try {
      const { vegaEmbed } = await loadVega(model.get("_library"));
      const theme = document.body.dataset.jpThemeLight === "false" ? "dark" : "light";
      result = await vegaEmbed(figure, JSON.parse(spec), { tooltip: { theme } });
      label(figure);
    } catch (error) {
      figure.textContent = `The chart cannot be drawn: ${error.message}`;
    }
    if (mine !== wanted) return result?.finalize();
    forget();
    drawn = result;
    figure.onclick = (event) => {
      const mark = event.target.closest("[data-target]");
      if (mark) send({ act: holder.dataset.click, mark: { ...mark.dataset } });
    };
    holder.replaceChildren(figure);
    if (mine.view !== lastView) holder.scrollTop = 0;
    lastView = mine.view;
    root.ariaBusy = false;
    await outline();
    reveal();
  }

  // Scrolls the chart, and not the notebook, to the marks of what was found.
  function reveal() {
    const { holder } = wanted;
    const [name] = model.get("_chart").found ?? [];
    const boxes = [...(holder?.querySelectorAll("[data-target]") ?? [])]
      .filter((each) => TARGETS.some((target) => each.dataset[target] === name))
      .map((each) => each.getBoundingClientRect());
    if (!boxes.length) return;
    const pane = holder.getBoundingClientRect();
    const top = Math.min(...boxes.map((box) => box.top));
    const bottom = Math.max(...boxes.map((box) => box.bottom));
    // What is taller than the pane is left alone if any of it shows, since it may just have been clicked.
    const isShown = bottom - top > pane.height
      ? boxes.some((box) => box.top >= pane.top && box.bottom <= pane.bottom)
      : top >= pane.top && bottom <= pane.bottom;
    if (!isShown) holder.scrollTop += top < pane.top || bottom - top > pane.height ? top - pane.top - 8 : bottom - pane.bottom + 8;
  }

  function forget() {
    drawn?.finalize();
    drawn = undefined;
    // The mark under the pointer is about to go, and its tooltip would stay.
    document.getElementById("vg-tooltip-element")?.classList.remove("visible");
  }

  function refresh() {
    const holder = root.querySelector(".pf-chart");
    const { spec, found, view } = model.get("_chart");
    const marks = JSON.stringify(found);
    if (holder !== wanted.holder) {
      forget();
      sizes.disconnect();
      if (holder) sizes.observe(holder);
    }
    if (holder !== wanted.holder || spec !== wanted.spec) {
      wanted = { holder, spec, marks, view };
      root.ariaBusy = false;
      if (holder && spec) draw(wanted);
    } else if (marks !== wanted.marks) {
      wanted.marks = marks;
      outline().then(reveal);
    }
  }

  function close() {
    forget();
    sizes.disconnect();
  }

  return { refresh, close };
}
