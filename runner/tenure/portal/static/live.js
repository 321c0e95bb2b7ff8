// Keeps the part of a page that is marked data-live up to date while it is data-busy.
// Every page also works without this file.
"use strict";

function showCopyButtons() {
  for (const button of document.querySelectorAll("[data-copy]")) {
    button.hidden = !navigator.clipboard;
    button.onclick = async () => {
      await navigator.clipboard.writeText(button.previousElementSibling.textContent);
      button.firstChild.textContent = "Copied";
      setTimeout(() => (button.firstChild.textContent = "Copy"), 2000);
    };
  }
}

function openLinkedPart() {
  const part = document.getElementById(location.hash.slice(1))?.closest("details");
  if (part) {
    part.open = true;
    part.scrollIntoView({ block: "center" });
  }
}

async function follow(region, address) {
  let shown = region.innerHTML;
  for (let round = 0; region.hasAttribute("data-busy"); round++) {
    await new Promise((resume) => setTimeout(resume, Math.min(500 + 100 * round, 3000)));
    // While the portal restarts there is no answer, and the next round tries again.
    const answer = document.hidden ? null : await fetch(address).catch(() => null);
    if (answer?.redirected) return location.assign(address);
    if (!answer?.ok) continue;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = page.getElementById(region.id);
    if (!fresh) return;
    region.toggleAttribute("data-busy", fresh.hasAttribute("data-busy"));
    // A screen reader would announce the same text again.
    if (fresh.innerHTML !== shown) {
      shown = fresh.innerHTML;
      region.replaceChildren(...fresh.childNodes);
      showCopyButtons();
    }
  }
}

const region = document.querySelector("[data-live]");
if (region) follow(region, region.dataset.live || location.href);
showCopyButtons();
openLinkedPart();
addEventListener("hashchange", openLinkedPart);
