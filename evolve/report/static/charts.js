// What all the charts share. Plotly draws them, and it calls each set of lines or dots a trace.

const PALETTE = [
  "#3b82f6", "#e8890c", "#12a594", "#d6409f", "#8b5cf6", "#65a30d", "#e5484d", "#0891b2", "#a1784f",
];
const TRANSPARENT = "rgba(0,0,0,0)";
const AXIS_LABELS = { attempts: "Attempts", seconds: "Time", evaluation: "Evaluation time", dollars: "Dollars" };
const MINUTE = 60;
const HOUR = 3600;
// On such a screen, a drag over a chart scrolls the page instead of zooming.
const IS_HANDHELD = matchMedia("(max-width: 760px), (pointer: coarse)");
const NEAR_PIXELS = 300;

// Drawing a chart holds up the page, so one that is out of sight waits here until the reader comes near it.
const waitingCharts = new Map();
const nearness = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawIfWaiting(entry.target)),
  { rootMargin: `${NEAR_PIXELS}px` },
);

// Calls `draw` as soon as the chart's holder is in or near the window, which may be at once.
function whenNear(holder, draw) {
  waitingCharts.set(holder, draw);
  if (isInSight(holder, NEAR_PIXELS)) drawIfWaiting(holder);
  else nearness.observe(holder);
}

function drawIfWaiting(holder) {
  const draw = waitingCharts.get(holder);
  waitingCharts.delete(holder);
  nearness.unobserve(holder);
  draw?.();
}

const drawWaitingCharts = () => [...waitingCharts.keys()].forEach(drawIfWaiting);

function forgetCharts() {
  waitingCharts.clear();
  nearness.disconnect();
  for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
}

// Returns a colour that style.css names, as it is in the present light or dark theme.
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const paletteColour = (index) => PALETTE[index % PALETTE.length];

const column = (rows, key) => rows.map((row) => row[key]);
const largest = (values) => values.reduce((most, value) => (value > most ? value : most));
const smallest = (values) => values.reduce((least, value) => (value < least ? value : least));

// Returns the labels of these axes by their keys, in the order in which their buttons appear.
function axisOptions(keys) {
  return Object.fromEntries(Object.entries(AXIS_LABELS).filter(([key]) => keys.includes(key)));
}

// Plotly reads some tags in every label, links among them. So each text from a campaign goes through this.
function escapeLabel(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Returns an escaped label, with the middle of a long one left out.
function shortLabel(text) {
  return escapeLabel(text.length > 32 ? `${text.slice(0, 15)}…${text.slice(-15)}` : text);
}

// Returns Plotly's settings for an axis, with ours filled in where none is given.
function axisLayout({ title, ...settings }) {
  return {
    title: { text: escapeLabel(title ?? ""), standoff: 8 },
    gridcolor: themeColour("line"),
    zeroline: false,
    fixedrange: IS_HANDHELD.matches,
    automargin: true,
    exponentformat: "power",
    minexponent: 6,
    separatethousands: true,
    ...settings,
  };
}

// Draws a chart in `holder`, or redraws the one that is there. Traces without points are left out.
// `viewName` names what is shown: the user's zoom lasts for as long as that name stays the same.
// `onChoose` is called with a program's key when its dot is clicked.
function drawChart(holder, traces, { x, y, viewName, onChoose, shapes }) {
  const layout = {
    height: holder.clientHeight,
    autosize: true,
    xaxis: axisLayout(x),
    yaxis: axisLayout(y),
    shapes,
    dragmode: IS_HANDHELD.matches ? false : "zoom",
    uirevision: viewName,
    hovermode: "closest",
    margin: { l: 8, r: 12, t: 28, b: 8 },
    paper_bgcolor: TRANSPARENT,
    plot_bgcolor: TRANSPARENT,
    font: { family: getComputedStyle(holder).fontFamily, size: 12, color: themeColour("faint") },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", itemsizing: "constant" },
    hoverlabel: {
      bgcolor: themeColour("card"),
      bordercolor: themeColour("mist"),
      font: { color: themeColour("ink") },
      align: "left",
    },
    modebar: { bgcolor: TRANSPARENT, color: themeColour("mist"), activecolor: themeColour("accent") },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    displayModeBar: IS_HANDHELD.matches ? false : "hover",
    showTips: false,
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
    doubleClick: "reset",
  };
  const isFirstDrawing = !holder.layout;
  Plotly.react(holder, traces.filter((trace) => trace.x.length > 0), layout, config);
  if (isFirstDrawing && onChoose) {
    holder.on("plotly_click", ({ points }) => {
      const program = points[0].customdata;
      if (program) onChoose(`p${program}`);
    });
  }
}

// Returns the unit in which to show an axis that reaches `end`. Values are divided by its `size`.
function unitOf(axis, end) {
  const isTime = axis === "seconds" || axis === "evaluation";
  if (!isTime) return { name: axis, size: 1 };
  if (end > 3 * HOUR) return { name: "hours", size: HOUR };
  if (end > 5 * MINUTE) return { name: "minutes", size: MINUTE };
  return { name: "seconds", size: 1 };
}

// Returns the settings for an x axis of attempts, time or dollars, from 0 to `end`.
// `margin` is the share of that length that is left free on each side.
function spendingAxis(axis, end, margin = 0.03) {
  const unit = unitOf(axis, end);
  const length = end / unit.size || 1;
  const settings = {
    title: axis === "evaluation" ? `${unit.name} of evaluation` : unit.name,
    showgrid: false,
    range: [-margin * length, (1 + margin) * length],
  };
  if (axis === "attempts" && end < 8) settings.dtick = 1; // There is no such thing as half an attempt.
  return settings;
}

// Returns the two traces that shade the area between the rows' `low` and `high`, if they have any.
function intervalBand(xs, rows, color, legendgroup) {
  if (!rows.some((row) => row.low != null)) return [];
  const edge = {
    x: xs,
    mode: "lines",
    line: { width: 0, shape: "hv" },
    hoverinfo: "skip",
    showlegend: false,
    legendgroup,
  };
  const lowerEdge = { ...edge, y: column(rows, "low") };
  const upperEdge = { ...edge, y: column(rows, "high"), fill: "tonexty", fillcolor: `${color}2e` };
  return [lowerEdge, upperEdge];
}

// Returns error bars that reach from each row's `mean` to its `low` and its `high`.
function errorBars(rows, color) {
  return {
    array: rows.map((row) => (row.high ?? row.mean) - row.mean),
    arrayminus: rows.map((row) => row.mean - (row.low ?? row.mean)),
    color,
    thickness: 1.5,
    width: 4,
  };
}

// Returns a range a little wider than these values. If they are all equal, Plotly is left to choose.
function rangeAround(values) {
  const low = smallest(values);
  const high = largest(values);
  const margin = 0.08 * (high - low);
  return margin ? [low - margin, high + margin] : undefined;
}
