// The chart of a campaign's scores against attempts, time or dollars. Its data comes from progress.py.

const LONGEST_EVENT_LABEL = 80;
// What is measured after the search belongs to the present scorer, so an earlier one's curve has none of it.
const NOTHING_MEASURED_AFTERWARDS = { revalidated: {}, confirmed: [], known: null, human: null };

// Draws the `scores` that one version of the scorer gave. Those of two versions never share the chart.
function drawCurve({ curve: present, label, exact }, scores, axis, showsAllScores, onChoose) {
  const curve = scores === present ? present : { ...scores, ...NOTHING_MEASURED_AFTERWARDS };
  const unitSize = unitOf(axis, present.ends[axis]).size;
  const end = curve.ends[axis] / unitSize || 1;
  const xOf = (point) => point[axis] / unitSize;
  const placed = (points) => points.filter((point) => point[axis] != null);

  // Repeats the last point at the end of the axis, so that a line runs all the way there.
  function extended(points) {
    if (points.length === 0) return [];
    return [...points, { ...points.at(-1), [axis]: end * unitSize }];
  }

  function scoreTrace(name, points, style) {
    const hoverText = (point) =>
      `program ${point.program}, attempt ${point.attempts}<br>${name}: ${formatNumber(point.score, 10)}`;
    return {
      name,
      x: points.map(xOf),
      y: column(points, "score"),
      customdata: column(points, "program"),
      text: points.map(hoverText),
      hoverinfo: "text",
      mode: "lines",
      ...style,
    };
  }

  function straightLine(name, startScore, endScore, line) {
    const y = [startScore, endScore];
    return { name, x: [0, end], y, mode: "lines", hoverinfo: "name+y", line: { width: 1.5, ...line } };
  }

  // Each command is a tick on the line of the best score.
  function eventTrace(events) {
    const bestAt = (event) => (records.findLast((point) => point[axis] <= event[axis]) ?? records[0]).score;
    const cut = (text) => (text.length > LONGEST_EVENT_LABEL ? `${text.slice(0, LONGEST_EVENT_LABEL)}…` : text);
    return {
      name: "steering",
      x: events.map(xOf),
      y: events.map(bestAt),
      text: events.map((event) => escapeLabel(cut(event.text))),
      hoverinfo: "text",
      mode: "markers",
      marker: { size: 16, symbol: "line-ns", line: { width: 2, color: paletteColour(1) } },
    };
  }

  function changeMark(change) {
    const x = xOf(change);
    const isOnTheRight = change[axis] > present.ends[axis] / 2;
    return {
      type: "line",
      x0: x,
      x1: x,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { width: 1, dash: "dash", color: themeColour("faint") },
      label: {
        text: `scorer ${change.version} begins`,
        textposition: "start",
        textangle: 0,
        xanchor: isOnTheRight ? "right" : "left",
        yanchor: "bottom",
        padding: 4,
      },
    };
  }

  const records = curve.records[axis];
  const revalidated = extended(curve.revalidated[axis] ?? []);
  const revalidatedColour = paletteColour(2);
  const ink = themeColour("ink");
  const traces = [
    scoreTrace(exact ? "each program" : "first measurement", curve.cloud, {
      mode: "markers",
      marker: { size: 5, color: themeColour("mist"), opacity: 0.7 },
    }),
    scoreTrace(exact ? "best so far" : "best single measurement", extended(records), {
      line: { shape: "hv", width: exact ? 2.5 : 1.5, color: themeColour("accent"), dash: exact ? "solid" : "dot" },
    }),
    ...intervalBand(revalidated.map(xOf), revalidated, revalidatedColour, "revalidated"),
    scoreTrace("best re-validated", revalidated, {
      line: { shape: "hv", width: 2.5, color: revalidatedColour },
      legendgroup: "revalidated",
    }),
    scoreTrace("confirmed, 95%", curve.confirmed, {
      mode: "markers",
      marker: { size: 9, symbol: "diamond", color: ink },
      error_y: errorBars(curve.confirmed, ink),
    }),
    scoreTrace("banned", placed(curve.banned), {
      mode: "markers",
      marker: { size: 7, symbol: "x", color: themeColour("bad") },
    }),
    scoreTrace("added by a person", curve.added, {
      mode: "markers",
      marker: { size: 11, symbol: "triangle-up", color: paletteColour(3) },
    }),
    eventTrace(placed(present.events).filter((event) => event[axis] <= curve.ends[axis])),
  ];
  if (curve.known != null) {
    const style = { dash: "dash", color: themeColour("warn") };
    traces.push(straightLine("published record", curve.known, curve.known, style));
  }
  if (curve.human && axis === "dollars") {
    const { start, slope } = curve.human;
    traces.push(straightLine("a person", start, start + slope * end, { dash: "dashdot", color: paletteColour(3) }));
  }

  drawChart(byId("curve"), traces, {
    x: spendingAxis(axis, present.ends[axis]),
    y: { title: label, range: showsAllScores ? undefined : rangeFromSeedToBest(curve, records, revalidated) },
    shapes: present.changes.map(changeMark),
    viewName: `${curve.version} ${axis} ${showsAllScores}`,
    onChoose,
  });
}

// Returns the range of scores with which the chart opens. It leaves out the poor programs, since one
// dreadful score would flatten the rest.
function rangeFromSeedToBest(curve, records, revalidated) {
  const scores = column([...records, ...revalidated], "score");
  for (const point of [...curve.confirmed, ...revalidated]) scores.push(point.low, point.high);
  if (curve.known != null) scores.push(curve.known);
  return rangeAround(scores);
}
