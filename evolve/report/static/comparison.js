// The two charts that compare campaigns, or the arms of a bench. Their data comes from groups.py or bench.py.

// Draws the pair of charts that has this index on the page.
function drawComparison(chart, index) {
  const holder = byId(`figures-${index}`);
  holder.style.height = `${Math.min(600, 110 + 56 * chart.figures.length)}px`;
  whenNear(holder, () => drawFinalFigures(chart, index));
  if (chart.lines.length > 0) whenNear(byId(`lines-${index}`), () => drawProgressLines(chart, index));
}

// Draws a row for each campaign or arm: its mean with its interval, and each repeat's score under that.
function drawFinalFigures({ figures, lines, figure_label }, index) {
  const dots = { mode: "markers", hoverinfo: "x", showlegend: false };
  const traces = figures.flatMap((figure, row) => {
    // A figure has the same colour as its line in the other chart, if it has one there.
    const lineIndex = lines.findIndex((line) => (line.members ?? [line.name]).includes(figure.name));
    const color = paletteColour(lineIndex < 0 ? row : lineIndex);
    const scores = figure.scores ?? [];
    return [
      { ...dots, x: scores, y: scores.map(() => row + 0.22), marker: { size: 5, color, opacity: 0.45 } },
      {
        ...dots,
        x: [figure.mean],
        y: [row],
        mode: "markers+text",
        text: [figure.text ?? formatNumber(figure.mean, 4)],
        textposition: "top center",
        cliponaxis: false,
        marker: { size: 10, color },
        error_x: errorBars([figure], color),
      },
    ];
  });
  const y = {
    tickvals: [...figures.keys()],
    ticktext: figures.map((figure) => `${shortLabel(figure.name)} `),
    range: [figures.length - 0.4, -0.6], // The range is reversed, so that the first row is at the top.
    showgrid: false,
  };
  drawChart(byId(`figures-${index}`), traces, { x: { title: figure_label }, y, viewName: "figures" });
}

// Draws the mean best score of each set of repeats, with its interval, along the axis that the user chose.
function drawProgressLines(chart, index) {
  const axes = axisOptions(chart.lines.flatMap((line) => Object.keys(line.curves)));
  const axis = chooseAmong(byId(`axes-${index}`), axes, () => drawProgressLines(chart, index));
  const end = largest(chart.lines.map((line) => line.curves[axis]?.at(-1)?.x ?? 0));
  const unitSize = unitOf(axis, end).size;
  const traces = chart.lines.flatMap((line, lineIndex) => {
    const rows = line.curves[axis] ?? [];
    const xs = rows.map((row) => row.x / unitSize);
    const color = paletteColour(lineIndex);
    const legendgroup = String(lineIndex);
    const mean = {
      name: shortLabel(line.name),
      x: xs,
      y: column(rows, "mean"),
      mode: "lines",
      line: { color, shape: "hv" },
      legendgroup,
    };
    return [...intervalBand(xs, rows, color, legendgroup), mean];
  });
  drawChart(byId(`lines-${index}`), traces, { x: spendingAxis(axis, end), y: { title: chart.label }, viewName: axis });
}
