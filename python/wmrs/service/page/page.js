// Text from the user or the server only ever goes in as text nodes, never as markup.
const element = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
const formatP = (log10) => (log10 > -300 ? (10 ** log10).toPrecision(2) : `1e${Math.round(log10)}`);

const MEANINGS = {
  watermarked: (odds) => [
    "Watermark found",
    `This text, or part of it, carries this provider's mark. Text written without the mark gets this answer at most about once in ${odds} checks.`,
    "It does not show who produced or handed in the text, how much of it a person wrote, or that any rule was broken. Quoting marked text carries the mark along.",
  ],
  not_detected: () => [
    "No watermark found",
    "No mark of this provider was found in the text as a whole.",
    "This does not show that a person wrote it. It may come from another model, have been rewritten or translated, or be too short or too formulaic to hold a mark.",
  ],
  too_short: () => [
    "Too short to tell",
    "No text this short could show the mark. Try a few paragraphs.",
    "This says nothing about who wrote it.",
  ],
};

let signed;
// A textarea rewrites line ends, and the signed hash should be that of the file.
let opened = {};
let edits = 0;

async function ask(path, body) {
  const token = element("token").value.trim();
  if (/[^!-~]/.test(token)) throw new Error("That is not an access token.");
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The verifier cannot be reached.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) {
    element("access").open = true;
    throw new Error(token ? "This access token is not valid." : "This verifier needs an access token.");
  }
  const wait = response.headers.get("Retry-After");
  const detail = answer.detail ?? `the verifier answered with status ${response.status}`;
  throw new Error(`Not checked: ${detail}.${response.status === 429 && wait ? ` Try again in ${wait} seconds.` : ""}`);
}

async function loadInfo() {
  const info = await ask("v1/info");
  const [select, chosen] = [element("key"), element("key").value];
  const options = info.keys.map((key) => new Option(`${key.id} (${key.scheme})`, key.id));
  select.replaceChildren(new Option("All keys", ""), ...options);
  if (info.keys.some((key) => key.id === chosen)) select.value = chosen;
  element("key-choice").hidden = info.keys.length < 2;
  return info;
}

function make(tag, properties, namespace) {
  if (!namespace) return Object.assign(document.createElement(tag), properties);
  const { textContent = "", ...attributes } = properties;
  const node = Object.assign(document.createElementNS(namespace, tag), { textContent });
  Object.entries(attributes).forEach((entry) => node.setAttribute(...entry));
  return node;
}

function showTokens(characters, { tokens, spans }) {
  const runs = [];
  let shown = 0;
  const add = (end, className) => {
    if (end <= shown) return;
    if (runs.at(-1)?.className !== className) runs.push({ className, textContent: "" });
    runs.at(-1).textContent += characters.slice(shown, end).join("");
    shown = end;
  };
  for (const { start, end, role, green } of tokens) {
    const passage = spans.some((span) => span.start <= start && end <= span.end) ? " passage" : "";
    add(start, passage);
    add(end, (role !== "counted" ? "uncounted" : green ? "green" : "red") + passage);
  }
  add(characters.length, "");
  const fragment = document.createDocumentFragment();
  runs.forEach((run) => fragment.append(make("span", run)));
  element("tokens").replaceChildren(fragment);
}

function showPassages(characters, spans) {
  const items = spans.map(({ start, end, log10_p }) => {
    const opening = characters.slice(start, Math.min(end, start + 60)).join("").trim();
    const place = `Characters ${number(start)} to ${number(end)}, overlined below`;
    return `${place}: p = ${formatP(log10_p)} allowing for the search. “${opening}…”`;
  });
  const texts = items.length ? items : ["No passage stands out on its own."];
  element("passages").replaceChildren(...texts.map((textContent) => make("li", { textContent })));
}

function showRunning(length, { running, p_threshold, log10_p }) {
  const svg = element("running");
  const [left, top, bottom, right] = [64, 12, 145, svg.clientWidth - 8];
  const needed = Math.log10(p_threshold);
  const lowest = Math.min(1.3 * needed, ...running.map((point) => point.log10_p));
  const x = (end) => left + ((right - left) * end) / Math.max(length, 1);
  const y = (log10) => bottom - ((bottom - top) * log10) / lowest;
  const points = running.map((point) => `${x(point.end)},${y(point.log10_p)}`).join(" ");
  const label = (x, y, textContent) => ["text", { x, y, textContent, "text-anchor": "end" }];
  const parts = [
    ["path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }],
    ["path", { class: "threshold", d: `M${left} ${y(needed)}H${right}` }],
    ["polyline", { class: "curve", points: `${left},${bottom} ${points}` }],
    label(left - 6, bottom + 4, "p = 1"),
    label(left - 6, top + 4, `1e${Math.round(lowest)}`),
    label(right, y(needed) - 5, "needed"),
    label(right, bottom + 18, `${number(length)} characters`),
  ];
  svg.replaceChildren(...parts.map(([tag, properties]) => make(tag, properties, svg.namespaceURI)));
  svg.ariaLabel = `Along the text the p-value goes to ${formatP(log10_p)}; ${formatP(needed)} is needed.`;
}

function show(text, verdict) {
  const [headline, shows, doesNotShow] = MEANINGS[verdict.status](number(Math.round(1 / verdict.fpr)));
  element("headline").textContent = headline;
  element("shows").textContent = shows;
  element("does-not-show").textContent = doesNotShow;
  element("verdict").className = verdict.status;
  signed = verdict.signed;
  element("signature").hidden = !signed;
  element("detail").hidden = !("p_value" in verdict);
  element("explanation").hidden = !verdict.tokens;
  element("result").hidden = false;
  if ("p_value" in verdict) {
    const keys = verdict.keys_tried > 1 ? `, the best of ${verdict.keys_tried} and corrected for that` : "";
    element("figures").textContent =
      `p = ${formatP(verdict.log10_p)}, z = ${verdict.z.toFixed(2)}; ${number(verdict.scored)} tokens ` +
      `score ${number(verdict.score)} under the ${verdict.scheme} key ${verdict.key}${keys}.`;
  }
  if (verdict.tokens) {
    // The server counts code points, and JavaScript's strings do not.
    const characters = Array.from(text);
    showRunning(characters.length, verdict);
    showPassages(characters, verdict.spans);
    showTokens(characters, verdict);
  }
  element("headline").focus();
}

/** A verdict must never stand beside another text than its own. */
function forget() {
  edits += 1;
  element("result").hidden = true;
  element("problem").textContent = "";
}

async function attempt(work) {
  forget();
  element("check").ariaDisabled = true;
  await work(edits).catch((error) => (element("problem").textContent = error.message));
  element("check").ariaDisabled = false;
}

async function check(version) {
  const typed = element("text").value;
  const text = (opened.shown === typed ? opened.text : typed).toWellFormed();
  const { role, limits, public_key } = await loadInfo();
  const explain = role === "expert" && text.length <= limits.explained;
  const body = JSON.stringify({ text, explain, sign: !!public_key, key: element("key").value || null });
  if (new Blob([body]).size > limits.body_bytes) throw new Error("Not checked: the text is too long.");
  const verdict = await ask("v1/detect", body);
  if (version === edits) show(text, verdict);
}

async function open(file) {
  if (file.size > 2 * (await loadInfo()).limits.body_bytes) throw new Error("Not checked: the file is too large.");
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2)] ?? "utf-8";
  let text = "\0";
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {}
  if (text.includes("\0") || /^(%PDF-|\{\\rtf)/.test(text)) {
    throw new Error("This file is not plain text in UTF-8 or UTF-16. Open it, and paste its text here.");
  }
  element("text").value = text;
  opened = { text, shown: element("text").value };
}

const openAndCheck = (file) => attempt((version) => open(file).then(() => check(version)));

element("form").addEventListener("input", forget);
element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (element("check").ariaDisabled !== "true") attempt(check);
});
element("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("form").requestSubmit();
});
element("choose").addEventListener("click", () => element("file").click());
element("file").addEventListener("change", ({ target }) => {
  if (target.files.length) openAndCheck(target.files[0]);
  target.value = "";
});
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", name === "dragover");
    if (name === "drop") openAndCheck(event.dataTransfer.files[0]);
  });
}
element("download").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(signed, null, 2)], { type: "application/json" }));
  make("a", { href, download: "wmrs-result.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
});
loadInfo().catch((error) => (element("problem").textContent = error.message));
