function render({ model, el }) {
  const asker = Math.random();
  el.append(Object.assign(document.createElement("button"), {
    className: "jupyter-button widget-button mod-primary",
    textContent: model.get("description"),
    onclick: () => model.send({ asker }),
  }));
  model.on("msg:custom", (message, buffers) => {
    if (message.asker !== asker) return;
    const href = URL.createObjectURL(new Blob(buffers, { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: message.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
