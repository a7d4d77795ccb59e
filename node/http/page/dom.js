// Builds the page from nodes, never from markup, so that what another node sends stays text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter(Boolean);
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Gives `parent` these children. It touches only what differs, so a selection survives an update.
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(child);
    if (old.isEqualNode(child)) return;
    if (child instanceof Text || old.nodeName !== child.nodeName) return old.replaceWith(child);
    for (const name of old.getAttributeNames()) {
      if (!child.hasAttribute(name)) old.removeAttribute(name);
    }
    fill(old, Object.fromEntries([...child.attributes].map((a) => [a.name, a.value])), []);
    show(old, ...child.childNodes);
  });
}
