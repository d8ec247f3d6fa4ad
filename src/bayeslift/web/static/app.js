// Progressive enhancement: the server renders every page, and validates every value.
"use strict";

const STATUS_PENDING = 202;
const CONNECTION_ERROR = "The connection to bayeslift was lost. Check that it is still running.";
const CONTROLS = "input, select";

// Fields

/** Offer only the values of the column that the select's source field names. */
function filterValues(select, isSourceChanged) {
  const column = select.form.elements[select.dataset.source].value;
  for (const group of select.querySelectorAll("optgroup")) {
    group.hidden = group.disabled = group.getAttribute("label") !== column;
  }
  if (isSourceChanged) select.value = "";
}

/** Hide the fields that the selected layout lacks. A hidden field never holds a value. */
function applyLayout(isLayoutChanged) {
  const layout = document.querySelector("[name=layout]:checked")?.value;
  for (const field of document.querySelectorAll("[data-layouts]")) {
    const applies = field.dataset.layouts.split(" ").includes(layout);
    const controls = [...field.querySelectorAll(CONTROLS)];
    if (isLayoutChanged && !applies) controls.forEach((control) => (control.value = ""));
    const hasError = !isLayoutChanged && field.querySelector(".error");
    field.hidden = !(applies || hasError || controls.some((control) => control.value));
  }
}

function updateGroup(group) {
  const members = group.querySelectorAll("[data-member]");
  for (const button of group.querySelectorAll("[data-remove]")) {
    button.hidden = members.length <= Number(group.dataset.minCount);
  }
  for (const select of group.querySelectorAll("[data-source]")) filterValues(select, false);
}

function addMember(group) {
  const template = group.querySelector("template");
  const member = template.content.firstElementChild.cloneNode(true);
  // The index only has to be unique: the server renumbers the members in their order.
  const index = Number(group.dataset.nextIndex ?? group.querySelectorAll("[data-member]").length);
  group.dataset.nextIndex = index + 1;
  for (const element of member.querySelectorAll("*")) {
    for (const name of ["id", "name", "for", "list", "aria-describedby", "data-source"]) {
      const value = element.getAttribute(name);
      if (value) element.setAttribute(name, value.replaceAll(".INDEX.", `.${index}.`));
    }
  }
  template.before(member);
  updateGroup(group);
  member.querySelector(CONTROLS).focus();
}

function removeMember(member) {
  const group = member.closest("[data-group]");
  member.remove();
  updateGroup(group);
  group.querySelector("[data-add]").focus();
}

function repeatControl(field) {
  const last = [...field.querySelectorAll(CONTROLS)].at(-1);
  const control = last.cloneNode(true);
  control.removeAttribute("id");
  control.setAttribute("aria-label", field.querySelector("label").textContent);
  control.value = "";
  last.after(control);
  control.focus();
}

async function copySnippet(button) {
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Submission

function markBusy(button, label) {
  button.dataset.idleLabel ??= button.textContent;
  button.textContent = label;
  button.setAttribute("aria-busy", "true");
}

function resetBusyButtons() {
  for (const button of document.querySelectorAll("[aria-busy]")) {
    button.textContent = button.dataset.idleLabel;
    button.removeAttribute("aria-busy");
  }
}

/** Submit only the non-empty fields, and keep them in this history entry for the Back button. */
function submitQuery(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  const target = new URL(form.getAttribute("action"), location.href);
  target.search = query;
  if (target.pathname !== form.dataset.formUrl) {
    history.replaceState(null, "", `${form.dataset.formUrl}?${query}`);
  }
  const isSameDocument = target.pathname + target.search === location.pathname + location.search;
  if (isSameDocument) location.reload();
  else location.assign(target);
}

function uploadFiles(form) {
  const error = form.querySelector("#upload-error");
  const status = form.querySelector(".upload-progress");
  const cancelButton = form.querySelector("[data-cancel]");
  if (!status.hidden) return;
  const inputs = [...form.querySelectorAll("[type=file]")];
  const finish = (message) => {
    error.textContent = message;
    error.hidden = false;
    status.hidden = true;
    form.reset();
    inputs[0].focus();
  };
  const tooLarge = `The upload is larger than the limit of ${form.dataset.maxSize}.`;
  const files = inputs.flatMap((input) => [...input.files]);
  if (files.reduce((sum, file) => sum + file.size, 0) > Number(form.dataset.maxBytes)) {
    return finish(tooLarge);
  }

  const request = new XMLHttpRequest(); // unlike fetch, it reports the progress of an upload
  request.open("POST", form.getAttribute("action") ?? location.pathname);
  request.responseType = "document";
  request.upload.onprogress = (event) => {
    status.querySelector("progress").value = event.loaded / event.total;
  };
  request.onabort = () => finish("The upload was cancelled.");
  request.onerror = () => finish(CONNECTION_ERROR);
  request.onload = () => {
    // After a redirect, the page at the new URL shows its own errors.
    if (new URL(request.responseURL).pathname.startsWith("/analyses/")) {
      status.hidden = true;
      form.reset();
      return location.assign(request.responseURL);
    }
    const message = request.response?.querySelector("#upload-error, #error-text")?.textContent;
    finish(request.status === 413 ? tooLarge : message || CONNECTION_ERROR);
  };
  cancelButton.onclick = () => request.abort();
  error.hidden = true;
  status.hidden = false;
  status.querySelector("progress").value = 0;
  cancelButton.focus();
  request.send(new FormData(form));
}

/** Reload the page once its task is done. The server delays each answer while it is pending. */
async function pollUntilDone() {
  const elapsed = document.querySelector("[data-elapsed]");
  try {
    while ((await fetch(location.href, { method: "HEAD" })).status === STATUS_PENDING) {
      const seconds = Math.round(performance.now() / 1000) + 1;
      if (elapsed) elapsed.textContent = `${seconds} seconds so far. This page updates by itself.`;
    }
    location.reload();
  } catch {
    if (elapsed) elapsed.textContent = CONNECTION_ERROR;
  }
}

// Events

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-add]")) addMember(target.closest("[data-group]"));
  if (target.matches("[data-remove]")) removeMember(target.closest("[data-member]"));
  if (target.matches("[data-repeat]")) repeatControl(target.closest(".field"));
  if (target.matches("[data-copy]")) copySnippet(target);
});

document.addEventListener("change", ({ target }) => {
  if (target.name === "layout") applyLayout(true);
  if (target.form?.matches("[data-auto-submit]") && target.files.length) uploadFiles(target.form);
  for (const select of document.querySelectorAll("[data-source]")) {
    if (select.dataset.source === target.name) filterValues(select, true);
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.querySelector("[aria-busy]") && form.method === "post") return event.preventDefault();
  if (form.dataset.busy && event.submitter) markBusy(event.submitter, form.dataset.busy);
  if (form.dataset.maxBytes) {
    event.preventDefault();
    uploadFiles(form);
  } else if (form.dataset.formUrl) {
    event.preventDefault();
    submitQuery(form);
  }
});

for (const type of ["dragenter", "dragleave", "drop"]) {
  document.querySelector(".dropzone")?.addEventListener(type, ({ currentTarget }) => {
    currentTarget.classList.toggle("dragging", type === "dragenter");
  });
}

window.addEventListener("pageshow", resetBusyButtons);
applyLayout(false);
document.querySelectorAll("[data-source]").forEach((select) => filterValues(select, false));
document.querySelectorAll("[data-group]").forEach(updateGroup);
document.querySelector("#problems, [aria-invalid]")?.focus();
if (document.querySelector("[data-poll]")) pollUntilDone();
