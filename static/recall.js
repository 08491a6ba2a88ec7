"use strict";

// The Recall pages' list of scenarios, and the charts that they add to those of charts.js.

document.addEventListener("click", ({ target }) => {
  if (!target.dataset.check) return;
  for (const box of target.form.querySelectorAll("[name=scenarios]"))
    box.checked = target.dataset.check === "all";
  htmx.trigger(target.form, "input");
});

// A run's results are replaced as it goes on, and the reader keeps their place in the matrix.
let matrixPlace = {};
document.addEventListener("htmx:oobBeforeSwap", () => {
  const matrix = document.getElementById("matrix");
  matrixPlace = { left: matrix?.scrollLeft, top: matrix?.scrollTop };
});
document.addEventListener("htmx:oobAfterSwap", () =>
  document.getElementById("matrix")?.scrollTo(matrixPlace),
);

function byDistance(policies, measure, mode) {
  const dashes = ["solid", "dash", "dot", "dashdot"];
  const traces = policies.map(({ name, strategy, [measure]: rates }, index) => {
    const [tint, symbol] = STRATEGY_MARKERS[strategy] ?? ["tools", "diamond"];
    const sameStrategy = policies.filter((policy) => policy.strategy === strategy);
    // Lines often lie on each other at 100%, so each is thinner than the one beneath.
    const width = 1.5 + (5 * (policies.length - 1 - index)) / policies.length;
    const style = {
      color: colour(tint),
      width,
      dash: dashes[sameStrategy.indexOf(policies[index]) % dashes.length],
    };
    const x = rates.map(([turn]) => turn);
    const y = rates.map(([, passed, of]) => passed / of);
    const counts = (_, point) => `${rates[point][1]}/${rates[point][2]}`;
    return line(name, x, y, counts, style, {
      mode,
      marker: { symbol, size: 5 + width },
    });
  });
  const xaxis = {
    title: { text: gettext("Turns since the fact was said"), standoff: 4, font: { size: 12 } },
    tickformat: "d",
    rangemode: "tozero",
  };
  return [
    traces,
    {
      xaxis,
      yaxis: { tickformat: ".0%", range: [-0.04, 1.06], dtick: 0.25 },
      legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    },
  ];
}

if (typeof FIGURES !== "undefined") {
  FIGURES.inContext = (policies) => byDistance(policies, "in_context", "lines");
  FIGURES.answered = (policies) => byDistance(policies, "answered", "lines+markers");
}
