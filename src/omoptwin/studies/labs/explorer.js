// The drug explorer. A set of drugs is the number whose bit k says that it has drug k.
const add = (tag, parent) => parent.appendChild(document.createElement(tag));
const choices = add("div", element);
const boxes = data.drugs.map((name) => {
  const label = add("label", choices);
  const box = Object.assign(add("input", label), { type: "checkbox", onchange: draw });
  label.append(" " + name);
  return box;
});
const support = add("p", element);
const chart = add("div", element);
const changes = add("ul", element);

function band(set, name, colour, shade) {
  const [low, median, high] = data.bands[set];
  const x = median.map((_, index) => index + 1);
  const edge = { x, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  return [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: shade },
    { x, y: median, name, mode: "lines", line: { color: colour, dash: set ? "solid" : "dash" } },
  ];
}

function draw() {
  const set = boxes.reduce((sum, box, k) => sum + (box.checked ? 2 ** k : 0), 0);
  const count = data.support[set];
  const real = count === null ? "Very few" : count === 0 ? "No" : `About ${count.toLocaleString("en")}`;
  support.textContent =
    `${real} real training series have ${set ? "the ticked drugs and no other" : "none"} of these.` +
    (count < data.enough ? " The band is an extrapolation." : "");
  const traces = band(0, "None of these drugs", "#555555", "rgba(0,0,0,0.08)");
  if (set) traces.push(...band(set, "The ticked drugs", "#0072B2", "rgba(0,114,178,0.18)"));
  Plotly.react(chart, traces, structuredClone(data.layout), { responsive: true, displayModeBar: false });
  changes.replaceChildren();
  data.changes.forEach((text, k) => boxes[k].checked && (add("li", changes).textContent = text));
}

boxes[0].checked = true;
draw();
