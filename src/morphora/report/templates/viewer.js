// Brings each viewer to life. Its pictures are all in the page, so this only swaps and hides them.
document.querySelectorAll(".viewer").forEach((viewer, number) => {
  const all = (selector, within = viewer) => [...within.querySelectorAll(selector)];
  const slider = viewer.querySelector("[type=range]");
  const switches = all(".switches input");
  viewer.classList.add("live");

  const showLayers = () => all("[data-layer]").forEach((layer) => {
    layer.hidden = !switches[layer.dataset.layer].checked || layer.matches("img:not([src])");
  });
  for (const each of switches) {
    each.name = `${each.type} ${number}`;
    each.checked = each.defaultChecked;
    each.disabled = false;
    each.addEventListener("change", showLayers);
  }
  viewer.querySelector(".size").addEventListener("click", (event) => {
    event.target.textContent = viewer.classList.toggle("enlarged") ? "Smaller" : "Larger";
  });
  if (!slider) return;

  // The slider moves the main pane. Each pane that has slices remembers its own.
  const panes = all(".pane"), scrolling = all(".pane[data-labels]");
  let main = panes[0];
  const showSlice = () => {
    const at = (main.dataset.at = slider.valueAsNumber);
    const current = (list) => JSON.parse(list)[at];
    for (const picture of all("[data-slices]", main)) {
      const source = current(picture.dataset.slices);
      if (source) picture.src = source;
      else picture.removeAttribute("src");
    }
    for (const mark of all("[data-on]", main)) mark.hidden = !JSON.parse(mark.dataset.on).includes(at);
    for (const line of all(".line")) {
      line.hidden = panes[line.dataset.of] !== main;
      if (!line.hidden) line.style.setProperty("--at", `${current(line.dataset.places)}%`);
    }
    const label = current(main.dataset.labels);
    viewer.querySelector("output").textContent = label;
    slider.setAttribute("aria-valuetext", label);
    showLayers();
  };
  const choose = (pane) => {
    main.classList.remove("main");
    (main = pane).classList.add("main");
    slider.max = JSON.parse(pane.dataset.labels).length - 1;
    slider.value = pane.dataset.at;
    showSlice();
  };
  slider.addEventListener("input", showSlice);
  for (const pane of scrolling) pane.addEventListener("click", () => choose(pane));
  viewer.querySelector(".turn")?.addEventListener("click", () => {
    choose(scrolling[(scrolling.indexOf(main) + 1) % scrolling.length]);
  });

  // The slider answers the keys. The wheel scrolls the page until the reader clicks a viewer.
  const frame = viewer.querySelector(".panes");
  let turned = 0;
  frame.addEventListener("click", () => slider.focus({ preventScroll: true }));
  frame.addEventListener("wheel", (event) => {
    if (!viewer.contains(document.activeElement) || event.ctrlKey) return;
    event.preventDefault();
    // A touchpad sends many small turns, and a mouse one for each notch.
    turned += event.deltaMode ? 40 * event.deltaY : event.deltaY;
    if (Math.abs(turned) < 30) return;
    slider.stepDown(Math.sign(turned));
    turned = 0;
    showSlice();
  }, { passive: false });
});
