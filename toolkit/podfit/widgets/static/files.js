// Files to and from the kernel, which may be on another machine.

const PIECE_BYTES = 2 ** 21;

function download(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// `send` resolves when the kernel has taken a piece, to whether it wants the next.
async function upload(files, send) {
  const pieces = files.flatMap((whole, file) =>
    Array.from({ length: Math.ceil(whole.size / PIECE_BYTES) || 1 }, (_, at) =>
      ({ file, name: whole.name, blob: whole.slice(at * PIECE_BYTES, (at + 1) * PIECE_BYTES) })));
  for (const [index, { file, name, blob }] of pieces.entries()) {
    const place = { isFirst: index === 0, isLast: index === pieces.length - 1, share: (index + 1) / pieces.length };
    if (!(await send({ file, name, ...place }, [await blob.arrayBuffer()]))) return;
  }
}
