// Polls the member for the cluster's status, and shows it.

import { byteRate, bytes, colourOf, count, edgeLabel, hex, html, percent, show, svg, tableRows } from "./dom.js";
import { drawRing } from "./ring.js";

const pollMs = 1000;
const historyLength = 60;
const slotsShown = 5;

const state = {
  status: { members: [] },
  owners: {}, // by region
  counts: new Map(), // each member's at the last poll
  history: [], // of the whole cluster's rates
  located: null,
};

const isEdge = (member) => member.roles.includes("edge");
const sum = (items, value) => items.reduce((total, item) => total + (value(item) || 0), 0);

async function fetchJSON(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

// addRates gives each member its counts a second since the last poll.
function addRates(members) {
  const now = performance.now() / 1000, before = state.counts;
  state.counts = new Map();
  for (const member of members) {
    member.rate = {};
    if (!isEdge(member) || member.state === "down" || member.error) continue;
    state.counts.set(member.name, { ...member, at: now });
    const last = before.get(member.name);
    if (!last || member.requests < last.requests) continue; // new, or restarted
    for (const key of ["requests", "peer_requests", "hits", "misses", "bytes_sent"]) {
      member.rate[key] = ((member[key] ?? 0) - (last[key] ?? 0)) / (now - last.at);
    }
  }
  if (before.size === 0) return;
  state.history = [...state.history.slice(1 - historyLength), {
    requests: sum(members, (m) => m.rate.requests),
    sent: sum(members, (m) => m.rate.bytes_sent),
    hitRatio: hitRatio(members),
  }];
}

// hitRatio is of the last second, or of all time if that was idle.
function hitRatio(members) {
  const of = (counts) => sum(counts, (c) => c.hits) / sum(counts, (c) => c.hits + c.misses);
  const recent = of(members.map((m) => m.rate));
  return Number.isNaN(recent) ? of(members) : recent;
}

function sparkline(values) {
  const top = Math.max(...values) * 1.1 || 1, right = Math.max(values.length - 1, 1);
  const points = values.map((value, i) => `${i},${1 - value / top}`).join(" ");
  return svg("svg", { class: "spark", viewBox: `0 0 ${right} 1`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,1 ${points} ${values.length - 1},1` }), svg("polyline", { points }));
}

function showTotals(members) {
  const edges = members.filter(isEdge), latest = state.history.at(-1) ?? {};
  const tile = (title, value, key) => html("div", { class: "total" }, html("span", {}, title), html("b", {}, value),
    key ? sparkline(state.history.map((rates) => rates[key] || 0)) : []);
  show("totals",
    tile("Requests a second", count(latest.requests), "requests"),
    tile("Sent to clients", byteRate(latest.sent), "sent"),
    tile("Hit ratio", percent(hitRatio(edges)), "hitRatio"),
    tile(`Cached, in ${count(sum(edges, (m) => m.objects))} objects`, bytes(sum(edges, (m) => m.bytes))),
    tile("Edges up", `${edges.filter((m) => m.state === "up").length} of ${edges.length}`));
}

function showMembers(members) {
  const busiest = Math.max(1, ...members.map((m) => m.rate.requests ?? 0));
  const load = (m) => [count(m.rate.requests),
    html("span", { class: "bar", vars: { colour: colourOf(m.name), fill: `${(100 * (m.rate.requests ?? 0)) / busiest}%` } })];
  const figure = (title, cell) => ({ title, number: true, cell: (m) => (isEdge(m) && m.state !== "down" ? cell(m) : "") });
  show("members", tableRows([
    { title: "Name", cell: (m) => (isEdge(m) ? edgeLabel(m.name) : html("span", { class: "edge" }, html("i"), m.name)) },
    { title: "State", cell: (m) => html("span", { class: `badge ${m.state}` }, m.state) },
    { title: "Roles", cell: (m) => m.roles.join(", ") },
    ...(members.some((m) => m.region) ? [{ title: "Region", cell: (m) => (isEdge(m) ? m.region : "") }] : []),
    { title: "Address", cell: (m) => m.addr },
    figure("Share", (m) => percent(m.share)),
    figure("Requests/s", load),
    figure("From peers", (m) => count(m.rate.peer_requests)),
    figure("Hit ratio", (m) => percent(hitRatio([m]))),
    figure("Objects", (m) => count(m.objects)),
    figure("Size", (m) => bytes(m.bytes)),
  ], members));
}

// busiestSlots sums the edges' busiest slots in each region, and adds how
// widely DNS spreads them. Every front end gets the same reports.
function busiestSlots() {
  const slots = new Map();
  const entry = (region, slot) => {
    const key = `${slot} ${region}`;
    if (!slots.has(key)) slots.set(key, { region, slot, rate: 0, width: 1 });
    return slots.get(key);
  };
  for (const member of state.status.members) {
    for (const { slot, rate } of member.busy_slots ?? []) entry(member.region, slot).rate += rate;
    for (const { region, slot, width } of member.hot_slots ?? []) entry(region, slot).width = width;
  }
  return [...slots.values()].sort((a, b) => b.width - a.width || b.rate - a.rate).slice(0, slotsShown);
}

function showSlots(slots) {
  if (slots.length === 0) {
    show("hot", html("p", { class: "note" }, "Nothing was sent in the last second."));
    return;
  }
  show("hot", html("table", {}, tableRows([
    { title: "Slot", cell: (s) => html("code", {}, hex(s.slot)) },
    ...(slots.some((s) => s.region) ? [{ title: "Region", cell: (s) => s.region }] : []),
    { title: "Sent", number: true, cell: (s) => byteRate(s.rate) },
    { title: "DNS names", number: true, cell: (s) => (s.width > 1 ? html("span", { class: "badge hot" }, `${s.width} edges`) : "the owner") },
  ], slots)));
}

function showRings() {
  const rings = Object.entries(state.owners).map(([region, owners]) => {
    const marks = busiestSlots().filter((s) => s.width > 1 && s.region === region).map((s) => ({ slot: s.slot, colour: "var(--bad)" }));
    if (state.located) marks.push({ slot: parseInt(state.located.slot, 16), colour: "var(--text)" });
    const edges = state.status.members.filter((m) => m.share > 0 && m.region === region);
    return drawRing(region, edges, owners, marks);
  });
  show("rings", rings.length > 0 ? rings : html("p", { class: "note" }, "No edge is up."));
}

function showLocation(location) {
  const list = (names) => (names?.length ? names.map(edgeLabel) : "none");
  const regions = location.regions?.length ? location.regions : [location];
  const rows = [
    ["Hashed", html("code", {}, location.url)],
    ["Slot", html("code", {}, location.slot)],
    ...regions.map((r) => [regions.length > 1 ? `Preference in ${r.name}` : "Preference", list(r.preference)]),
    ["Cached on", list(location.cached_on)],
  ];
  show("location", html("dl", {}, rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
}

async function locate(url) {
  state.located = null;
  try {
    state.located = await fetchJSON(`api/locate?${new URLSearchParams({ url })}`);
    showLocation(state.located);
  } catch (error) {
    show("location", html("p", { class: "error" }, error.message));
  }
  showRings();
}

function showConnection(live, trouble) {
  Object.assign(document.getElementById("live"), { textContent: live ? "live" : "no answer", className: `badge ${live ? "up" : "down"}` });
  document.querySelector("main").classList.toggle("stale", !live);
  show("trouble", trouble.map((text) => html("li", {}, text)));
}

async function poll() {
  try {
    [state.status, state.owners] = await Promise.all([fetchJSON("api/status"), fetchJSON("api/rings")]);
    const { zone, members, troubles } = state.status;
    addRates(members);
    document.title = zone ? `${zone} · ringcdn` : "ringcdn";
    show("zone", zone);
    showTotals(members);
    showMembers(members);
    showSlots(busiestSlots());
    showRings();
    showConnection(true, troubles ?? []);
  } catch (error) {
    showConnection(false, [`This member did not answer: ${error.message}`]);
  }
  setTimeout(pollIfSeen, pollMs);
}

// A hidden page asks nothing: each poll reaches every member.
function pollIfSeen() {
  if (document.hidden) setTimeout(pollIfSeen, pollMs);
  else poll();
}

// The URL is kept in the fragment, so that a location can be linked to.
const form = document.getElementById("locate");
form.addEventListener("submit", (event) => {
  event.preventDefault();
  window.history.replaceState(null, "", `#${new URLSearchParams({ url: form.elements.url.value })}`);
  locate(form.elements.url.value);
});

await poll();
const linked = new URLSearchParams(window.location.hash.slice(1)).get("url");
if (linked) {
  form.elements.url.value = linked;
  form.requestSubmit();
}
