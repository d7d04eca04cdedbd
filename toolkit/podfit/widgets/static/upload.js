const PIECE_BYTES = 2 ** 21;

function render({ model, el }) {
  const label = model.get("description");
  const button = Object.assign(document.createElement("button"), {
    className: "jupyter-button widget-button mod-primary", textContent: label, onclick: () => input.click(),
  });
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true, hidden: true });
  el.append(button, input);

  let answered = () => {};
  model.on("msg:custom", (message) => answered(message.goOn));

  async function send(files) {
    const total = files.reduce((sum, file) => sum + file.size, 1);
    const pieces = files.flatMap((whole, file) =>
      Array.from({ length: Math.ceil(whole.size / PIECE_BYTES) || 1 }, (_, at) =>
        ({ file, name: whole.name, blob: whole.slice(at * PIECE_BYTES, (at + 1) * PIECE_BYTES) })));
    let sent = 0;
    for (const [index, { file, name, blob }] of pieces.entries()) {
      button.textContent = `Uploading… ${Math.round((100 * sent) / total)}%`;
      const data = await blob.arrayBuffer();
      const goOn = await new Promise((resolve) => {
        answered = resolve;
        model.send({ file, name, isFirst: index === 0, isLast: index === pieces.length - 1 }, undefined, [data]);
      });
      if (!goOn) return;
      sent += blob.size;
    }
  }

  input.onchange = async () => {
    button.disabled = true;
    try {
      await send([...input.files]);
      button.textContent = label;
    } catch (error) {
      button.textContent = `${label} (failed: ${error.message})`;
    }
    button.disabled = false;
    input.value = "";
  };
}
