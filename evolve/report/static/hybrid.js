// The chart of how much of the gain came from people, and how much from the search. Its data comes from people.py.

const MAKER_COLOURS = { search: 0, people: 3, earlier_campaign: 1 }; // These are places in the palette.

// Draws each maker's share of the final gain as it grew, stacked so that the top edge is the whole.
function drawHybrid(hybrid) {
  const axis = chooseAmong(byId("hybrid-axis"), axisOptions(Object.keys(hybrid.ends)), () => drawHybrid(hybrid));
  const placeOf = (step) => (axis === "dollars" ? step.search_usd + step.people_usd : step.attempt);
  const steps = hybrid.curve.toSorted((first, second) => placeOf(first) - placeOf(second));
  const x = [0, ...steps.map(placeOf), hybrid.ends[axis]];
  let below = x.map(() => 0);
  const traces = Object.entries(hybrid.makers).map(([maker, name], index) => {
    const own = [0];
    for (const step of steps) own.push(own.at(-1) + (step.maker === maker ? (100 * step.rise) / hybrid.gain : 0));
    own.push(own.at(-1));
    below = below.map((share, place) => share + own[place]);
    const color = paletteColour(MAKER_COLOURS[maker]);
    return {
      name,
      x,
      y: below,
      text: own.map((share) => `${name}: ${Math.round(share)}% of the gain`),
      hoverinfo: "text",
      mode: "lines",
      line: { shape: "hv", width: 1.5, color },
      fill: index === 0 ? "tozeroy" : "tonexty",
      fillcolor: `${color}55`,
    };
  });
  const y = { title: "share of the final gain", ticksuffix: "%", range: [0, 104] };
  drawChart(byId("hybrid-chart"), traces, { x: spendingAxis(axis, hybrid.ends[axis]), y, viewName: axis });
}
