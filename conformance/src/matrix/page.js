// The page reads well without this. It adds search, and keeps the focus and the marked nodes in sight.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const words = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

const search = document.querySelector("input[type=search]");
const items = all("main [data-words]").map((item) => {
  const heading = item.querySelector("th") ?? item.closest("article").querySelector("h3");
  const title = item.matches("li") ? item.firstChild.textContent : "";
  return [item, words(`${heading.textContent} ${title} ${item.dataset.words}`)];
});

function filter() {
  const wanted = words(search.value);
  for (const [item, own] of items) item.hidden = !wanted.every((start) => own.some((word) => word.startsWith(start)));
  for (const group of all("main tbody, main article, main section")) {
    group.hidden = wanted.length > 0 && !group.querySelector("[data-words]:not([hidden])");
  }
  document.getElementById("/nothing").hidden = Boolean(document.querySelector("main section:not([hidden])"));
}

function arrive(event) {
  const target = document.getElementById(location.hash.slice(1));
  const view = target?.closest(".view");
  document.title = `${view ? `${view.querySelector("h2").textContent} · ` : ""}logitmus results`;
  if (view) {
    target.focus({ preventScroll: true });
    const box = view.querySelector(".first rect")?.getBBox();
    for (const side of box ? all(".scroll", view) : []) side.scrollLeft = box.x + (box.width - side.clientWidth) / 2;
  } else if (event) {
    if (target?.closest("[hidden]")) {
      search.value = "";
      filter();
      target.scrollIntoView();
    }
    const left = new URL(event.oldURL).hash;
    all("a", target ?? document.querySelector("main")).find((link) => link.hash === left)?.focus();
  }
}

search.hidden = false;
search.addEventListener("input", filter);
addEventListener("hashchange", arrive);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(":target")?.closest(".view")?.querySelector("nav a").click();
});
// Before that, the view that the address names is not shown yet.
addEventListener("load", () => arrive());
