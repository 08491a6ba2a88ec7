"use strict";

// The chart that the Savings page adds to those of charts.js.

const signedMoney = (amount) => (amount < 0 ? `-${money(-amount)}` : money(amount));

function timeAxis(unit, count) {
  const [day, month] =
    document.documentElement.lang === "en" ? ["%-d %b", "%b %Y"] : ["%-m月%-d日", "%Y年%-m月"];
  const week = fillIn(gettext("Week of {0}"), day);
  return {
    type: "date",
    hoverformat: { hour: `${day}, %H:%M`, day, week, month }[unit],
    tickformat: { hour: `%H:%M\n${day}`, day, week: day, month }[unit],
    dtick: unit === "day" && count < 8 ? 86400000 : undefined,
  };
}

FIGURES.saved = (data) => {
  const { starts, unit } = data;
  const [saved, low, high] = [data.saved, data.low, data.high].map((all) => all.map(inCurrency));
  let tone = colour("muted"); // The interval includes no change.
  if (low.at(-1) > 0) tone = colour("good");
  if (high.at(-1) < 0) tone = colour("bad");

  const edge = { width: 0, color: `${tone}00` };
  const range = (amount, index) =>
    fillIn(gettext("{0} to {1}"), signedMoney(low[index]), signedMoney(amount));
  const traces = [
    line("", starts, low, signedMoney, edge, {
      showlegend: false,
      hoverinfo: "skip",
      hovertemplate: null,
    }),
    line(gettext("95% interval"), starts, high, range, edge, {
      fill: "tonexty",
      fillcolor: `${tone}26`,
      legendrank: 2,
    }),
    line(
      gettext("Saved so far"),
      starts,
      saved,
      signedMoney,
      { color: tone, width: 2.5 },
      { legendrank: 1 },
    ),
  ];
  const yaxis = {
    ...moneyAxis([...low, ...high].map(Math.abs)),
    zeroline: low.at(-1) < 0,
    zerolinecolor: colour("muted"),
  };
  return [traces, { xaxis: timeAxis(unit, starts.length), yaxis }];
};
