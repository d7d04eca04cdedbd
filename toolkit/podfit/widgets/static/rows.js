function render({ model, el }) {
  function draw() {
    const { edition, rows } = model.get("content");
    el.replaceChildren(...rows.map(({ cells, actions, is_on: isOn }, row) => {
      const line = document.createElement("div");
      const words = line.appendChild(document.createElement("label"));
      const add = (parent, tag, properties) => parent.append(Object.assign(document.createElement(tag), properties));
      const sender = (action) => (event) => {
        // A checkbox changes when the kernel says so.
        event.preventDefault();
        model.send({ edition, row, action });
      };
      if (isOn !== null) add(words, "input", { type: "checkbox", checked: isOn, onclick: sender("switch") });
      line.classList.toggle("pf-off", isOn === false);
      for (const textContent of cells) add(words, "span", { textContent });
      for (const [name, textContent, isEnabled] of actions) {
        add(line, "button", { textContent, title: name, ariaLabel: name, disabled: !isEnabled, onclick: sender(name) });
      }
      return line;
    }));
  }
  draw();
  model.on("change:content", draw);
}
