// One patient's fan of twins. The page hands over `element` and `data`.
const choice = (text, names) => {
  const label = element.appendChild(document.createElement("label"));
  const select = document.createElement("select");
  label.append(text + " ", select);
  names.forEach((name, index) => select.add(new Option(name, index)));
  select.onchange = draw;
  return select;
};
const patient = choice("Patient", data.patients.map((own) => own.id));
const measure = choice("Measure", data.measures.map((own) => own.name));
const chart = element.appendChild(document.createElement("div"));
function draw() {
  const own = data.patients[patient.value], about = data.measures[measure.value];
  const { seen, paths, fan } = own.measures[measure.value];
  const line = (name, x, y, more) => ({ name, x, y, mode: "lines", connectgaps: true, ...more });
  const hidden = { showlegend: false, hoverinfo: "skip" }, edge = { line: { width: 0 } };
  const band = (name, low, high, shade) => [
    line("", fan.time, fan[low], { ...edge, ...hidden }),
    line(name, fan.time, fan[high], { ...edge, fill: "tonexty", fillcolor: `rgba(0,114,178,${shade})` }),
  ];
  const thin = { line: { color: "rgba(90,90,90,0.35)", width: 1 }, mode: "lines+markers", marker: { size: 3 } };
  const blue = { mode: "lines+markers", line: { color: "#0072B2" } };
  Plotly.react(chart, [
    ...(about.numeric ? [...band("90% of twins", "0.05", "0.95", 0.13), ...band("50%", "0.25", "0.75", 0.22)] : []),
    ...paths.map((path, k) => line("Single twins", path.time, path.value, { ...thin, ...(k ? hidden : {}) })),
    line(about.numeric ? "Median" : "Most often", fan.time, fan["0.5"], blue),
    line("This patient", seen.time, seen.value, { mode: "lines+markers", line: { color: "#000" } }),
    line("Still attending", own.attending.time, own.attending.share, { ...blue, yaxis: "y2", showlegend: false }),
  ], {
    height: 540, margin: { l: 70, r: 20, t: 40, b: 50 }, font: { family: "system-ui, sans-serif", size: 13 },
    legend: { orientation: "h", yanchor: "bottom", y: 1.02 },
    xaxis: { title: { text: data.time }, anchor: "y2", zeroline: false },
    yaxis: { title: { text: about.label }, domain: [0.3, 1], zeroline: false, automargin: true,
      type: about.numeric ? "linear" : "category", categoryarray: about.levels },
    yaxis2: { title: { text: "Attending" }, domain: [0, 0.22], range: [0, 1.08], tickformat: ".0%" },
  }, { responsive: true, displayModeBar: false });
}
draw();
