// The list that opens under a box with choices, and narrows as you type.

const MOST_SHOWN = 60;

function pickerFor(root, choicesOf, commit) {
  // A popover is not clipped by the boxes around it.
  const list = root.appendChild(element("div", { className: "pf-options", role: "listbox", popover: "manual" }));
  list.onmousedown = (event) => event.preventDefault();
  let input = null;
  let found = [];
  let active = -1;

  function anchor() {
    if (!input) return;
    const { left, top, bottom, width } = input.parentNode.getBoundingClientRect();
    const fitsBelow = bottom + list.offsetHeight < innerHeight;
    list.style.minWidth = `${width}px`;
    list.style.left = `${Math.max(0, Math.min(left, innerWidth - list.offsetWidth))}px`;
    list.style.top = `${fitsBelow ? bottom : Math.max(0, top - list.offsetHeight)}px`;
  }

  function open(box, query) {
    const words = query.toLowerCase().split(/\s+/);
    const all = choicesOf(box.name).filter((choice) => {
      const text = choice.join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    close();
    if (!all.length) return;
    [input, found] = [box, all.slice(0, MOST_SHOWN)];
    list.replaceChildren(...found.map(([value, hint]) =>
      element("div", { role: "option", onclick: () => choose(value) },
        element("span", {}, value), element("small", {}, hint))));
    if (all.length > found.length) {
      list.append(element("p", {}, `${(all.length - found.length).toLocaleString("en")} more: type to search`));
    }
    list.showPopover();
    input.ariaExpanded = true;
    anchor();
  }

  function close() {
    if (!input) return;
    if (list.isConnected) list.hidePopover();
    input.ariaExpanded = false;
    [input, found, active] = [null, [], -1];
  }

  function choose(value) {
    const box = input;
    box.value = value;
    close();
    commit(box);
  }

  function move(box, step) {
    if (!input) open(box, "");
    if (!input) return;
    active = (Math.max(active, -Math.max(step, 0)) + step + found.length) % found.length;
    [...list.children].forEach((option, index) => { option.ariaSelected = index === active; });
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  // Returns whether the list took the key.
  function press(box, key) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step) move(box, step);
    else if (input && key === "Escape") close();
    else if (input && key === "Enter") {
      // A taint may be new, though it is part of one that is there.
      const isOnly = found.length === 1 && box.value.trim() !== "" && !box.hasAttribute("data-new");
      choose((found[active] ?? (isOnly ? found[0] : [box.value]))[0]);
    } else return false;
    return true;
  }

  return { open, close, press, anchor };
}
