"use strict";
// Moves through a report. Everything is laid out already, and names only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const modules = data.modules.map(([path, parent, size, picture]) => ({ path, parent, size, picture }));
const ops = data.ops.map(([id, name, kind, module]) => ({ id, name, kind, module }));
const stepLinks = [...document.querySelectorAll("a.step")];
const [search, moduleList, moduleView] = ["search", "module-list", "module-view"].map(byId);
const MOST_RESULTS = 200;
let openModule = 0;
let stepIndex = -1;
let lastViewport = moduleView;

function byId(id) {
  return document.getElementById(id);
}

function link(href, text, note = "") {
  const element = Object.assign(document.createElement("a"), { href, textContent: text });
  element.append(Object.assign(document.createElement("span"), { className: "wire", textContent: note }));
  return element;
}

function lineage(number) {
  return number === null ? [] : [...lineage(modules[number].parent), number];
}

function shortName(number) {
  const { path, parent } = modules[number];
  const outer = parent === null ? "" : modules[parent].path;
  return (outer && path.startsWith(`${outer}.`) ? path.slice(outer.length + 1) : path) || "model";
}

// Pictures

function showPicture(viewport, template) {
  viewport.querySelector("svg")?.remove();
  if (!template) return;
  viewport.append(template.content.cloneNode(true));
  const box = viewport.querySelector("svg").viewBox.baseVal;
  const [width, height] = [viewport.clientWidth, viewport.clientHeight];
  // Fit it, but neither blow a small picture up nor shrink a long one past reading.
  const scale = Math.max(1, Math.min(1.5, width / box.width, height / box.height));
  const [w, h] = [width / scale, height / scale];
  Object.assign(box, { x: (box.width - w) / 2, y: Math.min(0, (box.height - h) / 2), width: w, height: h });
}

function centre(viewport, node) {
  const [inner, outer] = [node.getBoundingClientRect(), viewport.getBoundingClientRect()];
  if (inner.top >= outer.top && inner.bottom <= outer.bottom && inner.left >= outer.left && inner.right <= outer.right) return;
  pan(viewport, outer.x + outer.width / 2 - inner.x - inner.width / 2, outer.y + outer.height / 2 - inner.y - inner.height / 2);
}

function pan(viewport, right, down) {
  const box = viewport.querySelector("svg")?.viewBox.baseVal;
  if (!box) return;
  const scale = box.width / viewport.clientWidth;
  Object.assign(box, { x: box.x - right * scale, y: box.y - down * scale });
}

function zoom(viewport, factor, across = 0.5, down = 0.5) {
  const box = viewport.querySelector("svg")?.viewBox.baseVal;
  if (!box) return;
  const [width, height] = [box.width / factor, box.height / factor];
  Object.assign(box, { x: box.x + (box.width - width) * across, y: box.y + (box.height - height) * down, width, height });
}

for (const viewport of document.querySelectorAll(".viewport")) {
  viewport.addEventListener("pointerdown", () => (viewport.dragged = 0));
  viewport.addEventListener("pointermove", (event) => {
    lastViewport = viewport;
    if (!event.buttons) return;
    viewport.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    pan(viewport, event.movementX, event.movementY);
  });
  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
    event.preventDefault();
    const { x, y, width, height } = viewport.getBoundingClientRect();
    zoom(viewport, Math.exp(-event.deltaY / 400), (event.clientX - x) / width, (event.clientY - y) / height);
  }, { passive: false });
}

// Modules

function moduleOf(node) {
  const name = [...node.classList].find((each) => /^m\d+$/.test(each));
  if (!name) return null;
  // In a picture that stands for a repeat, go to the same place in that repeat.
  const [target, drawn] = [Number(name.slice(1)), modules[openModule].picture];
  const path = modules[openModule].path + modules[target].path.slice(modules[drawn].path.length);
  return drawn === openModule ? target : Math.max(modules.findIndex((each) => each.path === path), target);
}

function showModule(number, op) {
  openModule = number;
  const { picture } = modules[number];
  const crumbs = lineage(number).flatMap((each) => [" › ", link(`#module-${each}`, shortName(each))]).slice(1);
  const note = picture === null ? "  is left out" : picture === number ? "" : `  drawn as ${modules[picture].path}`;
  byId("crumbs").replaceChildren(...crumbs, link(`#module-${number}`, "", `  ${modules[number].size} ops${note}`));
  showPicture(moduleView, byId(`picture-${picture}`));
  for (const node of moduleView.querySelectorAll(".node, .cluster")) {
    node.classList.toggle("opens", ![null, number].includes(moduleOf(node)));
  }
  const rank = ops.filter((each) => each.module === number).indexOf(op);
  const found = op && moduleView.querySelector(`.o${ops.filter((each) => each.module === picture)[rank]?.id}`);
  found?.classList.add("found");
  const focus = found || moduleView.querySelector(".wrong");
  if (focus) centre(moduleView, focus);
  listModules();
}

function listModules() {
  const text = search.value.trim().toLowerCase();
  const around = lineage(openModule);
  const rows = modules.flatMap((module, number) => {
    const indent = "   ".repeat(lineage(number).length - 1);
    const sign = !modules.some((each) => each.parent === number) ? "  " : around.includes(number) ? "▾" : "▸";
    if (text ? !module.path.toLowerCase().includes(text) : !(number === 0 || around.includes(module.parent))) return [];
    const row = link(`#module-${number}`, text ? module.path : `${indent}${sign} ${shortName(number)}`, `  ${module.size} ops`);
    row.classList.toggle("chosen", !text && number === openModule);
    return [row];
  });
  const matches = text ? ops.filter((op) => `${op.name} ${op.kind}`.toLowerCase().includes(text)) : [];
  rows.push(...matches.slice(0, MOST_RESULTS).map((op) => link(`#op-${op.id}`, op.kind, `  ${op.name}`)));
  if (!rows.length) rows.push(link("#graph", "", "Nothing matches."));
  moduleList.replaceChildren(...rows.map((row) => {
    const item = document.createElement("li");
    item.append(row);
    row.title = row.textContent.trim();
    return item;
  }));
}

function sameInLayer(offset) {
  const path = modules[openModule].path.replace(/\d+/, (index) => Number(index) + offset);
  return modules.findIndex((each) => each.path === path);
}

moduleView.addEventListener("click", (event) => {
  const node = event.target.closest(".opens");
  if (node && !(moduleView.dragged > 4)) go(`module-${moduleOf(node)}`);
});
search.addEventListener("input", listModules);
document.addEventListener("click", (event) => {
  const ids = event.target.closest("[data-ops]")?.dataset.ops.split(" ").map(Number) ?? [];
  const op = ops.find((each) => ids.includes(each.id));
  if (op && !String(getSelection())) go(`op-${op.id}`);
});

// Steps

function stepNumber(index) {
  return Number(stepLinks[index].hash.slice("#step-".length));
}

function showStep(index) {
  stepIndex = index;
  stepLinks.forEach((each, n) => each.classList.toggle("chosen", n === index));
  for (const detail of document.querySelectorAll(".detail")) {
    detail.hidden = Number(detail.dataset.step) !== stepNumber(index);
    const viewport = detail.querySelector(".viewport");
    if (!detail.hidden && viewport) showPicture((lastViewport = viewport), viewport.querySelector("template"));
  }
  const [list, row] = [byId("step-list"), stepLinks[index]];
  list.scrollTop = Math.min(row.offsetTop - 40, Math.max(list.scrollTop, row.offsetTop + 60 - list.clientHeight));
}

function goToStep(direction, isWanted = () => true, from = stepIndex) {
  for (let index = from + direction; stepLinks[index]; index += direction) {
    if (isWanted(stepLinks[index])) return go(`step-${stepNumber(index)}`);
  }
}

// Links and keys

function go(place) {
  if (location.hash !== `#${place}`) history.replaceState(null, "", `#${place}`);
  followLink();
}

function followLink() {
  const [, kind, digits] = location.hash.match(/^#(step|module|op)-(\d+)$/) ?? [];
  const number = Number(digits);
  const op = kind === "op" ? ops.find((each) => each.id === number) : undefined;
  if (kind === "step" && stepLinks.length) {
    // A step that was left out is shown by the last one before it.
    showStep(Math.max(0, stepLinks.findLastIndex((_, index) => stepNumber(index) <= number)));
    byId("steps").scrollIntoView();
  } else if (op || (kind === "module" && modules[number])) {
    showModule(op ? op.module : number, op);
    lastViewport = moduleView;
    byId("graph").scrollIntoView();
  }
}

const startsPass = (each) => each.parentElement.previousElementSibling.classList.contains("pass");
const isRefused = (each) => each.classList.contains("refused");
const goToModule = (number) => number !== null && number >= 0 && go(`module-${number}`);
const KEYS = {
  j: () => goToStep(1),
  k: () => goToStep(-1),
  J: () => goToStep(1, startsPass),
  K: () => goToStep(-1, startsPass),
  x: () => goToStep(1, isRefused),
  X: () => goToStep(-1, isRefused),
  g: () => goToStep(1, undefined, -1),
  G: () => goToStep(-1, undefined, stepLinks.length),
  "/": () => (byId("graph").scrollIntoView(), search.focus()),
  Enter: () => goToModule(modules.findIndex((each) => each.parent === openModule)),
  Escape: () => goToModule(modules[openModule].parent),
  "<": () => goToModule(sameInLayer(-1)),
  ">": () => goToModule(sameInLayer(1)),
  "+": () => zoom(lastViewport, 1.25),
  "-": () => zoom(lastViewport, 0.8),
};

document.addEventListener("keydown", (event) => {
  if (event.target === search) {
    if (event.key === "Enter") go(moduleList.querySelector("a").hash.slice(1));
    if (event.key === "Escape") search.value = "";
    if (["Enter", "Escape"].includes(event.key)) search.blur(), listModules();
  } else if (Object.hasOwn(KEYS, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    if (event.key === "Enter" && event.target.closest("a, summary")) return;
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("hashchange", followLink);

showModule(0);
if (stepLinks.length) showStep(Math.max(0, stepLinks.findIndex((_, index) => stepNumber(index) === data.wrongStep)));
lastViewport = moduleView;
followLink();
