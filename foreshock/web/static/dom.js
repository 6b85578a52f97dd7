// Elements, and the pieces that every view is made of. Strings only ever become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function make(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(create(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

/** h("a.quiet", {href}, "text", otherElement) */
export const h = (selector, attributes, ...children) =>
  make((tag) => document.createElement(tag), selector, attributes, children);

export const svg = (selector, attributes, ...children) =>
  make((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, attributes, children);

export function masthead(subtitle, ...rest) {
  const mark = svg("svg.mark", { viewBox: "0 0 28 20" }, svg("path", { d: "M1 11h6l2-3 2 5 2-2h2l3-9 3 16 2-7h4" }));
  return h("header", {}, h("div.brand", {}, mark, h("b", {}, "Foreshock"), h("span", {}, subtitle)), ...rest);
}

/** `aside` stands to the right of the title. */
export const card = (title, aside, ...content) =>
  h("section.card", {}, h("div.heading", {}, h("h2", {}, title), h("div.aside", {}, aside)), ...content);

export const tile = (name, value, remark) =>
  h("div.tile", {}, h("span", {}, name), h("b", {}, value), h("small", {}, remark));

export const empty = (...text) => h("p.empty", {}, ...text);

/** A heading that starts with "#" is of a column of numbers. On a phone, a wide table has a block for each row. */
export function table(headings, rows, isMarked = () => false) {
  const names = headings.map((heading) => heading.replace(/^#/, ""));
  const align = (column) => ({ class: headings[column].startsWith("#") ? "number" : null });
  const head = h("tr", {}, names.map((name, column) => h("th", align(column), name)));
  const body = rows.map((row, index) =>
    h("tr", { "aria-current": isMarked(index) }, row.map((cell, column) =>
      h("td", { ...align(column), "data-name": names[column], colspan: column === row.length - 1 && names.length - column }, cell))));
  const room = headings.reduce((sum, heading) => sum + (heading.startsWith("#") ? 1 : 2), 0);
  return h("div.scroll", {}, h("table", { class: room > 5 && "wide" }, h("thead", {}, head), h("tbody", {}, body)));
}

/** It stands outside the view, which is drawn again and again. Gives its fields if `verb` is pressed, and otherwise null. */
export function dialog(title, verb, ...content) {
  let given = null;
  const onsubmit = (event) => {
    event.preventDefault();
    given = Object.fromEntries(new FormData(event.target));
    box.close();
  };
  const cancel = h("button.plain", { type: "button", onclick: () => box.close() }, verb ? "Cancel" : "Close");
  const box = h("dialog", { "aria-label": title }, h("form", { onsubmit }, h("h2", {}, title), content, h("div.controls", {}, verb && h("button", {}, verb), cancel)));
  document.body.appendChild(box).showModal();
  return new Promise((resolve) => (box.onclose = () => (box.remove(), resolve(given))));
}

/** How an action went, as a `status` or an `alert`. It stays until it is closed, or the next one comes. */
export function tell(role, ...content) {
  document.querySelector(".outcome")?.remove();
  const box = h("div.outcome", { role }, content, h("button.plain", { onclick: () => box.remove() }, "Close"));
  document.body.append(box);
}

const redraw = new ResizeObserver((entries) => entries.forEach(({ target }) => requestAnimationFrame(target.fit)));

/** A box whose content is `draw(width)`, drawn again whenever its width changes. */
export function fitted(draw) {
  const box = h("div.fitted");
  let drawnAt = 0;
  box.fit = () => {
    if (!box.isConnected) redraw.unobserve(box);
    else if (box.clientWidth !== drawnAt) box.replaceChildren(draw((drawnAt = box.clientWidth)));
  };
  redraw.observe(box);
  return box;
}

const CONTROLS = "a[href], button, select, [tabindex]";
const identity = (control) => `${control.tagName} ${control.dataset.id ?? control.getAttribute("href") ?? ""} ${control.textContent}`;

/** Replace what is in a container. Focus and scrolling stay where they were. */
export function show(container, ...content) {
  const top = window.scrollY;
  const controls = () => [...container.querySelectorAll(CONTROLS)];
  const panes = () => [...container.querySelectorAll(".scroll")];
  const focused = controls().includes(document.activeElement) && document.activeElement;
  const alike = () => controls().filter((control) => identity(control) === identity(focused));
  const [rank, place] = focused ? [alike().indexOf(focused), controls().indexOf(focused)] : [];
  const scrolled = panes().map((pane) => [pane.scrollLeft, pane.scrollTop]);
  container.replaceChildren(...content.flat().filter(Boolean));
  container.querySelectorAll(".fitted").forEach((box) => box.fit());
  panes().forEach((pane, index) => pane.scrollTo(...(scrolled[index] ?? [0, 0])));
  if (focused) (alike()[rank] ?? controls()[place])?.focus({ preventScroll: true });
  window.scrollTo(0, top);
}

/** Says that a list is cut, if it is. */
export const cutNote = (shown, total, advice) =>
  total > shown && h("p.note", {}, `${shown.toLocaleString("en-US")} of ${total.toLocaleString("en-US")} are shown. ${advice}`);

/** The address of a view. Names travel as parameters, so that none can make it another kind of link. */
export function address(view, parameters = {}) {
  const given = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  return `#${view}${given.size ? `?${given}` : ""}`;
}
