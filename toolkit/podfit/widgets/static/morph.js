// Brings an element's children in line with newer ones. What stays keeps its focus, its scrolling and its typed text.

const KEYS = ["data-key", "name", "data-act", "class"];
// The browser owns these: a reader opens a <details>, and the picker expands its box.
const UNSENT = ["open", "aria-expanded"];

function identity(node) {
  const name = KEYS.find((each) => node.hasAttribute?.(each));
  const key = name ? node.getAttribute(name) : "";
  return `${node.nodeName} ${name === "class" ? key.split(" ")[0] : key}`;
}

function morph(old, fresh) {
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let twin = next;
    while (twin && identity(twin) !== identity(child)) twin = twin.nextSibling;
    if (!twin) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== twin) next = dropped(next);
    next = twin.nextSibling;
    if (!twin.isEqualNode(child)) update(twin, child);
  }
  while (next) next = dropped(next);
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (UNSENT.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A script fills an element that is marked as its own.
  if (!old.hasAttribute("data-own")) morph(old, fresh);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
