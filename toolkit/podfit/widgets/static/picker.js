const MOST_SHOWN = 60;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function render({ model, el }) {
  const input = element("input", {
    type: "text", role: "combobox", spellcheck: false, autocomplete: "off",
    ariaLabel: model.get("label"), placeholder: model.get("placeholder"),
  });
  // A popover is not clipped by the boxes around it.
  const list = element("div", { className: "pf-options", role: "listbox", popover: "manual" });
  el.dataset.lmSuppressShortcuts = "true";
  el.append(input, list);
  let found = [];
  let active = -1;

  function anchor() {
    const { left, top, bottom, width } = input.getBoundingClientRect();
    const fitsBelow = bottom + list.offsetHeight < innerHeight;
    list.style.minWidth = `${width}px`;
    list.style.left = `${Math.max(0, Math.min(left, innerWidth - list.offsetWidth))}px`;
    list.style.top = `${fitsBelow ? bottom : Math.max(0, top - list.offsetHeight)}px`;
  }

  function open(query) {
    const words = query.toLowerCase().split(/\s+/);
    const all = model.get("choices").filter((choice) => {
      const text = choice.join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    found = all.slice(0, MOST_SHOWN);
    active = -1;
    list.replaceChildren(...found.map(([value, hint]) =>
      element("div", { role: "option", onclick: () => commit(value) },
        element("span", {}, value), element("small", {}, hint))));
    if (all.length > found.length) {
      list.append(element("p", {}, `${(all.length - found.length).toLocaleString("en")} more: type to search`));
    }
    list.togglePopover(found.length > 0);
    input.ariaExpanded = found.length > 0;
    anchor();
  }

  function commit(value) {
    input.value = value.trim();
    if (list.isConnected) list.togglePopover(false);
    input.ariaExpanded = false;
    model.set("value", input.value);
    model.save_changes();
  }

  function move(step) {
    if (input.ariaExpanded !== "true") open("");
    if (!found.length) return;
    active = (Math.max(active, -Math.max(step, 0)) + step + found.length) % found.length;
    [...list.children].forEach((option, index) => { option.ariaSelected = index === active; });
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  function enter() {
    const isOpen = input.ariaExpanded === "true" && input.value.trim() !== "";
    const chosen = found[active] ?? (isOpen && found.length === 1 ? found[0] : [input.value]);
    commit(chosen[0]);
    active = -1;
  }

  const keys = { ArrowDown: () => move(1), ArrowUp: () => move(-1), Enter: enter, Escape: () => commit(model.get("value")) };
  input.onkeydown = (event) => {
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  };
  input.onclick = () => open("");
  input.onfocus = () => input.select();
  input.oninput = () => open(input.value);
  input.onblur = () => commit(input.value);
  list.onmousedown = (event) => event.preventDefault();

  const follow = () => { input.value = model.get("value"); };
  const scrolled = () => input.ariaExpanded === "true" && anchor();
  follow();
  model.on("change:value", follow);
  addEventListener("scroll", scrolled, true);
  return () => removeEventListener("scroll", scrolled, true);
}
