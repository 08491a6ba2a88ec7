"use strict";

// The Tune page's sliders, and the two charts that it adds to those of charts.js.

document.addEventListener("input", ({ target }) => {
  const form = target.closest("#sliders");
  if (!form) return;
  const { max_turns: turns, summary_at: at, strategy } = form.elements;
  for (const control of form.querySelectorAll(".control")) {
    control.hidden = !control.dataset.for.split(" ").includes(strategy.value);
  }
  // SUMMARY_AT must stay above MAX_TURNS, so each pushes the other along.
  if (!at.closest(".control").hidden && Number(at.value) <= Number(turns.value)) {
    if (target === at) turns.value = at.value - 1;
    else at.value = Number(turns.value) + 1;
  }
  for (const slider of form.querySelectorAll("[type=range]")) slider.previousElementSibling.value = slider.value;
});

const STRATEGY_LOOKS = {
  layered: ["system", "circle"],
  summary: ["summary", "square"],
  window: ["history", "triangle-up"],
  budget: ["tool_results", "triangle-down"],
  selective: ["new", "pentagon"],
  full: ["unattributed", "hexagon"],
};

const share = (value) => `${(100 * value).toFixed(1)}%`;

function dots(name, points, marker) {
  const text = points.map((p) => `${p.name}<br>${share(p.x)} of the cost, ${share(p.y)} of the facts${p.objection && "<br>" + p.objection}`);
  const [x, y, customdata] = ["x", "y", "link"].map((key) => points.map((point) => point[key]));
  return { name, x, y, customdata, text, marker, type: "scatter", mode: "markers", hovertemplate: "%{text}<extra></extra>", cliponaxis: false };
}

function callout(point, text, ay) {
  return { x: point.x, y: point.y, text, ax: 0, ay, arrowhead: 0, arrowwidth: 1, standoff: 7, arrowcolor: colour("muted"), bgcolor: colour("card"), font: { color: colour("ink") } };
}

FIGURES.frontier = (data) => {
  const edge = { ...dots("Frontier", data.frontier, {}), mode: "lines", hovertemplate: undefined, hoverinfo: "skip", line: { color: colour("ink"), width: 1.5, shape: "hv" } };
  const groups = Object.entries(STRATEGY_LOOKS).map(([strategy, [tint, symbol]]) => {
    const points = data.dots.filter((point) => point.strategy === strategy);
    return dots(strategy, points, { color: colour(tint), size: 8, opacity: 0.85, symbol: points.map((p) => symbol + (p.objection && "-open")) });
  });
  const ring = (points) => ({ ...dots("", points, { symbol: "circle-open", size: 16, color: colour("ink"), line: { width: 1.5 } }), showlegend: false });
  const floor = { type: "line", xref: "paper", x0: 0, x1: 1, y0: data.floor, y1: data.floor, layer: "below", line: { color: colour("muted"), width: 1, dash: "dot" } };
  const lowest = Math.min(data.floor, 0.95, ...data.dots.map((point) => point.y));
  const axis = (text) => ({ title: { text, standoff: 6, font: { size: 12 } }, tickformat: ".0%", rangemode: "normal" });
  const layout = {
    hovermode: "closest",
    shapes: [floor],
    annotations: [...data.recommended.map((p) => callout(p, "Recommended", -24)), ...data.active.map((p) => callout(p, "Active", 30))],
    xaxis: axis(`Share of today's ${data.measure}`),
    yaxis: { ...axis("Reused facts kept"), range: [lowest - (1 - lowest) * 0.15, 1 + (1 - lowest) * 0.16], tickvals: [...Array(21).keys()].map((n) => 1 - n * (lowest < 0.8 ? 0.1 : lowest < 0.93 ? 0.05 : 0.01)) },
  };
  return [[edge, ...groups.filter((group) => group.x.length), ring(data.recommended), ring(data.active)], layout, (point) => location.assign(point.customdata)];
};

FIGURES.trial = ({ calls, before, after }) => {
  const xaxis = { ...countingAxis("Call", calls), unifiedhovertitle: { text: "Call %{x}" } };
  return [beforeAndAfter(calls, before, after, whole), { xaxis }];
};
