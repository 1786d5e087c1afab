// Draws tasks as a graph. The layout depends only on the tasks and their dependencies, so no node moves with a status.

import { words } from "../text/format.js";
import { Icon } from "../ui/icon.js";
import { dagre, html, signal, useId, useMemo } from "../vendor/vendor.js";
import { lookOf } from "./look.js";

/** Laying out more than this takes long, and the drawing would say less than a list. */
const MAX_TASKS = 100;
const MAX_EDGES = 250;
/** The layout's work grows with the number of columns that the edges cross. */
const MAX_CROSSED = 1500;
const NODE = { width: 184, height: 68 };
/** Three of these fit across a phone. */
const NARROW_NODE = { width: 104, height: 68 };

const phone = matchMedia("(max-width: 760px)");
const isPhone = signal(phone.matches);
phone.addEventListener("change", () => {
  isPhone.value = phone.matches;
});

/**
 * @typedef {object} TaskViewProps
 * @property {Api.Task[]} tasks
 * @property {(task: Api.Task) => string} standing
 * @property {(task: Api.Task) => string} link
 */

/** @param {Api.Task[]} tasks In an order in which each comes after most of its dependencies. */
export function canDraw(tasks) {
  if (tasks.length > MAX_TASKS) return false;
  const edges = edgesOf(tasks);
  /** @type {Map<string, number>} */
  const depths = new Map();
  const depth = (/** @type {string} */ id) => depths.get(id) ?? 0;
  for (const [from, to] of edges) depths.set(to, Math.max(depth(to), depth(from) + 1));
  const crossed = edges.reduce((sum, [from, to]) => sum + Math.abs(depth(to) - depth(from)), 0);
  return edges.length <= MAX_EDGES && crossed <= MAX_CROSSED;
}

/** @param {TaskViewProps} props */
export function Graph({ tasks, standing, link }) {
  const isNarrow = isPhone.value;
  const shape = tasks.map((task) => `${task.taskId}<${task.dependsOn}`).join();
  const { width, height, size, places, curves } = useMemo(() => layOut(tasks, isNarrow), [shape, isNarrow]);
  const byId = new Map(tasks.map((task) => [task.taskId, task]));
  const arrow = useId();

  const drawEdge = (/** @type {(typeof curves)[number]} */ { from, path }) => {
    const isMet = ["completed", "skipped"].includes(byId.get(from)?.status ?? "");
    return html`<path class="graph-edge ${isMet ? "" : "graph-unmet"}" d=${path} marker-end="url(#${arrow})" />`;
  };
  const drawNode = (/** @type {Api.Task} */ task) => {
    const state = standing(task);
    const { tone, icon, isActive } = lookOf(state);
    const needs = (task.dependsOn ?? []).flatMap((id) => byId.get(id)?.title ?? []);
    return html`<li key=${task.taskId} style=${{ ...places.get(task.taskId), ...size }}>
      <a class="graph-node tone-${tone} ${isActive ? "graph-active" : ""}" href=${link(task)} title=${task.title}>
        <span class="graph-title">${task.title}</span>
        ${isActive ? html`<i class="spinner" />` : html`<${Icon} name=${icon} />`}
        <span class="graph-state truncate">${words(state)}${task.name && !isNarrow && ` · ${task.name}`}</span>
        ${needs.length > 0 && html`<span class="sr-only">after ${needs.join(", ")}</span>`}
      </a>
    </li>`;
  };
  return html`<div class="card graph">
    <div class="graph-sheet" style=${{ width: `${width}px`, height: `${height}px` }}>
      <svg width=${width} height=${height} aria-hidden="true">
        <marker id=${arrow} class="graph-arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" orient="auto">
          <path d="M0 0 8 4 0 8z" />
        </marker>
        ${curves.map(drawEdge)}
      </svg>
      <ul aria-label="The graph of tasks">${tasks.map(drawNode)}</ul>
    </div>
  </div>`;
}

/** @param {Api.Task[]} tasks */
function edgesOf(tasks) {
  const ids = new Set(tasks.map((task) => task.taskId));
  return tasks.flatMap(({ taskId, dependsOn = [] }) => dependsOn.filter((id) => ids.has(id)).map((id) => [id, taskId]));
}

/**
 * @param {Api.Task[]} tasks
 * @param {boolean} isDownward A phone has room below, and a desktop to the right.
 */
function layOut(tasks, isDownward) {
  const node = isDownward ? NARROW_NODE : NODE;
  const edges = edgesOf(tasks);
  const graph = new dagre.Graph();
  const spacing = isDownward
    ? { rankdir: "TB", ranksep: 32, nodesep: 8, edgesep: 4, marginx: 6 }
    : { rankdir: "LR", ranksep: 48, nodesep: 14, edgesep: 10, marginx: 16 };
  graph.setGraph({ ...spacing, marginy: 20 });
  for (const { taskId } of tasks) graph.setNode(taskId, { ...node });
  for (const [from, to] of edges) graph.setEdge(from, to, {});
  dagre.layout(graph);

  /** The middle of the side by which edges leave a node (1) or enter it (-1). */
  const port = (/** @type {string} */ id, /** @type {number} */ side) => {
    const { x, y } = graph.node(id);
    return isDownward ? { x, y: y + (side * node.height) / 2 } : { x: x + (side * node.width) / 2, y };
  };
  const curves = edges.map(([from, to]) => {
    // Every second point of dagre's lies between two columns. The others lead a long edge past the nodes.
    const bends = graph
      .edge(from, to)
      .points.slice(1, -1)
      .filter((/** @type {unknown} */ _, /** @type {number} */ at) => at % 2);
    const half = isDownward ? { x: 0, y: node.height / 2 } : { x: node.width / 2, y: 0 };
    const passes = bends.flatMap((/** @type {Point} */ { x, y }) => [
      { x: x - half.x, y: y - half.y },
      { x: x + half.x, y: y + half.y },
    ]);
    return { from, path: curve([port(from, 1), ...passes, port(to, -1)], isDownward) };
  });
  const place = (/** @type {string} */ id) => {
    const { x, y } = graph.node(id);
    return { left: `${x - node.width / 2}px`, top: `${y - node.height / 2}px` };
  };
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    size: { width: `${node.width}px`, height: `${node.height}px` },
    places: new Map(tasks.map(({ taskId }) => [taskId, place(taskId)])),
    curves,
  };
}

/** @typedef {{x: number, y: number}} Point */

/**
 * A smooth path that passes each point in the graph's direction.
 * @param {Point[]} points
 * @param {boolean} isDownward
 */
function curve(points, isDownward) {
  const steps = points.slice(1).map((to, index) => {
    const from = points[index];
    const x = (from.x + to.x) / 2;
    const y = (from.y + to.y) / 2;
    return isDownward ? `C${from.x} ${y} ${to.x} ${y} ${to.x} ${to.y}` : `C${x} ${from.y} ${x} ${to.y} ${to.x} ${to.y}`;
  });
  return `M${points[0].x} ${points[0].y}${steps.join("")}`;
}
