/**
 * Opens a trace in an offline copy of the Perfetto UI, and prints the answers to SQL queries.
 *
 * usage: perfetto.js CHROMIUM UI_FOLDER TRACE SCREENSHOT QUERY...
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";

const [executablePath, folder, trace, screenshot, ...queries] = process.argv.slice(2);
const origin = "http://localhost";
const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({
  serviceWorkers: "block",
  viewport: { width: 1440, height: 900 },
});

// Every request is answered from the folder or refused, so none leaves the browser.
await context.route("**", (route) => {
  const url = new URL(route.request().url());
  const path = join(folder, url.pathname === "/" ? "index.html" : url.pathname);
  return url.origin === origin && existsSync(path) ? route.fulfill({ path }) : route.abort();
});

const page = await context.newPage();
page.setDefaultTimeout(120_000);
await page.goto(origin);
await page.setInputFiles("input.trace_file", trace);
await page.getByText(/^python\S* \d+$/).click();
await page
  .getByText(/: waits$/)
  .first()
  .waitFor();
await page.evaluate(() => window.waitForPerfettoIdle?.());

const answers = await page.evaluate(async (list) => {
  const [engine] = window.globals.engines.values();
  const tables = [];
  for (const query of list) {
    const result = await engine.query(query);
    const rows = [];
    for (const row = result.iter({}); row.valid(); row.next())
      rows.push(result.columns().map((name) => String(row.get(name))));
    tables.push(rows);
  }
  return tables;
}, queries);
await page.screenshot({ path: screenshot });
console.log(JSON.stringify(answers));
await browser.close();
