// Views describe elements with `h`, and `render` changes only what differs, so focus, typing and scrolling survive
// a refresh. Text only ever becomes a text node: nothing here parses HTML.

const SVG = "http://www.w3.org/2000/svg";

/** `name` is a tag and its classes, such as "span.badge". An element whose `key` changes is made anew. */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  if (props?.class) classes.push(props.class);
  return { tag, props: { ...props, class: classes.join(" ") || null }, children: children.flat(Infinity) };
}

export function render(parent, children) {
  let node = parent.firstChild;
  for (const child of children)
    node = (child?.tag ? element(parent, node, child) : text(parent, node, child)).nextSibling;
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

// What is left out keeps its place as empty text, so its neighbours stay the same elements.
function text(parent, node, value) {
  const data = value == null || value === false ? "" : String(value);
  if (node?.nodeType !== Node.TEXT_NODE) return put(parent, node, document.createTextNode(data));
  if (node.data !== data) node.data = data;
  return node;
}

function element(parent, node, { tag, props, children }) {
  if (node?.localName !== tag || node.props.key !== props.key) {
    const drawn = tag === "svg" || parent.namespaceURI === SVG;
    node = put(parent, node, drawn ? document.createElementNS(SVG, tag) : document.createElement(tag));
    node.props = {};
  }
  for (const name in node.props) if (!(name in props)) set(node, name, null);
  for (const name in props) if (props[name] !== node.props[name]) set(node, name, props[name]);
  node.props = props;
  render(node, children);
  return node;
}

function put(parent, old, node) {
  old ? old.replaceWith(node) : parent.append(node);
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on") || name === "value") node[name] = value;
  else if (name === "style")
    node.style.cssText = value ?? ""; // The security policy forbids the attribute.
  else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
  else if (name !== "key") node.setAttribute(name, value);
}
