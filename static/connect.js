"use strict";
// Shows the chosen client's snippet without a request, which would lose a key that was just made.
document.getElementById("client").addEventListener("change", ({ target }) => {
  for (const panel of document.querySelectorAll("[data-client]"))
    panel.hidden = panel.dataset.client !== target.value;
  const url = new URL(location);
  url.searchParams.set("client", target.value);
  history.replaceState(null, "", url);
});
