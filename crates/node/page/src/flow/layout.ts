// Where the graph's boxes and lines go.

import { Graph, layout } from "@dagrejs/dagre";
import type { Edge } from "../api/types";

export interface Size {
  width: number;
  height: number;
}

interface Point {
  x: number;
  y: number;
}

export interface Layout extends Size {
  /** Each box's middle. */
  boxes: Point[];
  lines: { path: string; label: Point }[];
}

const LABEL = { width: 58, height: 22 };

/** Leaves and meets each point in the direction of the flow. */
function curve(points: Point[], isDown: boolean): string {
  const steps = points.slice(1).map((to, index) => {
    const from = points[index]!;
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    return isDown
      ? `C${from.x} ${y} ${to.x} ${y} ${to.x} ${to.y}`
      : `C${x} ${from.y} ${x} ${to.y} ${to.x} ${to.y}`;
  });
  return `M${points[0]!.x} ${points[0]!.y}${steps.join("")}`;
}

export function arrange(sizes: Size[], edges: Edge[], isDown: boolean): Layout {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({
    rankdir: isDown ? "TB" : "LR",
    nodesep: 18,
    ranksep: isDown ? 36 : 30,
    edgesep: 10,
    marginx: 20,
    marginy: 20,
  });
  sizes.forEach((size, index) => graph.setNode(`n${index}`, { ...size }));
  edges.forEach(({ from, to }, index) =>
    graph.setEdge(`n${from}`, `n${to}`, { ...LABEL, labelpos: "c" }, `e${index}`),
  );
  layout(graph);
  const boxes = sizes.map((_, index): Point => graph.node(`n${index}`));
  const side = (index: number, sign: number): Point => {
    const [{ x, y }, { width, height }] = [boxes[index]!, sizes[index]!];
    return isDown ? { x, y: y + (sign * height) / 2 } : { x: x + (sign * width) / 2, y };
  };
  const lines = edges.map(({ from, to }, index) => {
    const edge: Point & { points: Point[] } = graph.edge(`n${from}`, `n${to}`, `e${index}`);
    return { path: curve([side(from, 1), ...edge.points.slice(1, -1), side(to, -1)], isDown), label: edge };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, boxes, lines };
}
