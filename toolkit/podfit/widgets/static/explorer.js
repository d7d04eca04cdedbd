// Shows the HTML that the kernel draws, and sends it each changed field and each click.

const LONGEST_PRESS_MS = 600;
const FIELDS = "input[name], select[name], textarea[name]";
const REPEATABLE = ["Undo", "Redo"];

function mount(root, model, signal) {
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal, capture: true });
  const page = root.appendChild(element("div", { className: "pf-page" }));
  const files = root.appendChild(element("input", { type: "file", multiple: true, hidden: true }));
  const sender = Math.random();
  // The messages that the kernel has not handled yet, and the fields whose text it has not been sent.
  const pending = new Map();
  const typed = new Set();
  let press = null;

  function send(message, buffers) {
    const id = Math.random();
    root.dataset.waiting = "";
    model.send({ ...message, id, window: sender }, undefined, buffers);
    return new Promise((resolve) => pending.set(id, { act: message.act, resolve }));
  }

  function commit(field) {
    typed.delete(field);
    send({ field: field.name, value: field.type === "checkbox" ? (field.checked ? "on" : "") : field.value });
  }

  function act(name) {
    [...typed].forEach(commit);
    if (REPEATABLE.includes(name) || ![...pending.values()].some((each) => each.act === name)) send({ act: name });
  }

  const picker = pickerFor(root, (name) => model.get("_choices")[name] ?? [], commit);
  const chart = chartFor(root, model, send);

  // The kernel's values count once it has heard all of ours.
  function followKernel() {
    if (pending.size || press) return;
    delete root.dataset.waiting;
    for (const field of page.querySelectorAll("input, select, textarea")) {
      const value = field.options ? field.querySelector("[selected]").value : field.defaultValue;
      if (field.type === "checkbox") field.checked = field.defaultChecked;
      else if (!typed.has(field) && field.value !== value) field.value = value;
    }
  }

  function draw() {
    if (press) return;
    const hadFocus = root.contains(document.activeElement);
    const chips = () => page.querySelectorAll(".pf-chip");
    const before = chips().length;
    morph(page, element("template", { innerHTML: model.get("_html") }).content);
    followKernel();
    chart.refresh();
    if (chips().length > before) page.querySelector(".pf-chips").scrollTop = 1e6;
    // With the focus gone, the next key would be JupyterLab's.
    if (hadFocus && (!root.contains(document.activeElement) || document.activeElement.disabled)) {
      root.focus({ preventScroll: true });
    }
  }

  async function hear(message, buffers) {
    if (message.asker === sender) download(message.name, buffers);
    await model.state_change;
    pending.get(message.handled)?.resolve();
    if (pending.delete(message.handled)) followKernel();
  }

  // Nothing may move between a press and its release, or the click would be lost.
  function release() {
    if (!press) return;
    clearTimeout(press);
    press = null;
    draw();
  }
  on(root, "pointerdown", () => { press ??= setTimeout(release, LONGEST_PRESS_MS); });
  on(root, "pointerup", () => setTimeout(release));

  on(root, "click", (event) => {
    const { target } = event;
    const { act: name, upload: uploads, rescue } = target.closest("button, [data-act]")?.dataset ?? {};
    // The second click of a double click would repeat the first, or hit what has taken its place.
    if (event.detail > 1 && !REPEATABLE.includes(name) && target.closest("button, label.pf-tick, figure, [role=option]")) {
      event.preventDefault();
      return event.stopPropagation();
    }
    if (target.role === "combobox") picker.open(target, "");
    else if (rescue) download("podfit-scenarios.json", [rescue]);
    else if (uploads !== undefined) {
      files.onchange = async () => {
        await upload([...files.files], async (piece, buffers) => {
          await send({ ...piece, act: name }, buffers);
          return !page.querySelector(".pf-app > [role=alert]");
        });
        files.value = "";
      };
      files.click();
    } else if (name) act(name);
  });
  on(page, "input", ({ target }) => {
    if (!target.matches(FIELDS)) return;
    typed.add(target);
    if (target.matches("select, [type=checkbox], [data-live]")) commit(target);
    if (target.role === "combobox") picker.open(target, target.value);
  });
  on(page, "focusin", ({ target }) => target.role === "combobox" && target.select());
  on(page, "focusout", ({ target }) => {
    picker.close();
    if (typed.has(target)) commit(target);
  });
  on(root, "keydown", (event) => {
    const { target, key } = event;
    const isHeld = event.repeat && (key === "Enter" || key === " ") && target.matches("button, [type=checkbox]");
    if (isHeld || (target.role === "combobox" && picker.press(target, key))) event.preventDefault();
    else if (key === "Enter" && target.matches("input[name]") && !event.repeat && !event.isComposing) {
      if (typed.has(target)) commit(target);
      target.closest(".pf-form")?.querySelector("button")?.click();
    }
  });
  // JupyterLab's shortcuts pass over an element with this mark, but not over its children. Saving stays.
  on(window, "keydown", ({ target, key, ctrlKey, metaKey }) => {
    const saves = key === "s" && (ctrlKey || metaKey);
    if (root.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", !saves);
  });
  on(window, "scroll", picker.anchor);
  on(window, "beforeunload", (event) => {
    // Alone in its window, the explorer's kernel ends with the page.
    if (root.closest(".pf-window") && page.querySelector("[data-unsaved]")) event.preventDefault();
  });

  // A click anywhere inside keeps the focus there.
  root.tabIndex = -1;
  root.classList.add("pf-root");
  model.on("change:_html change:_chart", draw, root);
  model.on("msg:custom", hear, root);
  signal.addEventListener("abort", () => {
    model.off(null, null, root);
    chart.close();
  });
  draw();
}

export default {
  async render({ model, el }) {
    const controller = new AbortController();
    mount(el, await model.widget_manager.get_model(model.get("owner")), controller.signal);
    return () => controller.abort();
  },
};
