// Uses a report's page as a reader would, and then replaces it with what was seen.
{
  const find = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const column = (number) => all(`#kernel-table td:nth-child(${number})`).map((cell) => cell.textContent);
  const sortBy = (title) => all("#kernel-table th button").find((one) => one.textContent === title).click();
  const seen = {};
  try {
    seen.first_section = find("main").firstElementChild.id;
    seen.bottleneck = all("#figures dd").at(-1).textContent;
    seen.stages = all("#stage-table tbody tr").length;

    const canvas = find("canvas");
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    seen.stage_colour_is_drawn = new Uint32Array(pixels.buffer).includes(0xffbd6f2f);
    const span = find("#timeline-note").textContent;
    find("#zoom-in").click();
    seen.zooms = find("#timeline-note").textContent !== span;

    seen.nodes_drawn = all("#graph-picture .compute").length;
    all("#stage-table tbody tr")[1].click();
    seen.nodes_of_next_stage = all("#graph-picture .compute").length;

    seen.rows = find("#kernel-count").textContent;
    sortBy("A call");
    const times = column(1).map((order) => report.nodes[order].time_us);
    seen.is_sorted_by_time = times.length > 1 && times.every((time, row) => row === 0 || time <= times[row - 1]);
    sortBy("Order");
    seen.first_by_order = column(2)[0];
    seen.images = document.images.length;
    sortBy("Order");
    seen.last_by_order = column(2)[0];

    find("#kernel-filter").value = "COS432";
    find("#kernel-filter").dispatchEvent(new Event("input"));
    seen.filtered = find("#kernel-count").textContent;
    all("#kernel-table tbody tr").at(-1).click();
    seen.chosen = find("#node-details dd").textContent;

    seen.title = document.title;
    seen.fetched = performance.getEntriesByType("resource").length;
  } catch (error) {
    seen.error = String(error);
  }
  const escaped = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  document.body.replaceChildren(JSON.stringify(seen).replace(/[<>&]/g, escaped));
}
