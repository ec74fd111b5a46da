/**
 * Lets Python drive Chromium or Firefox. Each line in is a method of Playwright's page and its arguments,
 * as JSON; each line out is the result, with whatever the page has complained of.
 */

import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

/** Neither browser may reach beyond the page: the tests' addresses need no name look-up. */
const launchers = {
  chromium: (executablePath) =>
    chromium.launch({ executablePath, args: ["--disable-background-networking"] }),
  firefox: (executablePath) =>
    firefox.launch({
      executablePath,
      channel: "moz-firefox",
      firefoxUserPrefs: {
        "network.dns.disabled": true,
        "network.proxy.type": 0,
        "network.trr.mode": 5,
        "network.captive-portal-service.enabled": false,
      },
    }),
};
const browser = await launchers[process.argv[2]](process.argv[3]);
const problems = [];
let page;
let origin = "";

async function createPage() {
  page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => {
    // A test may stop the server, which the page must then report in its own words.
    if (message.type() === "error" && !message.text().includes("net::ERR_"))
      problems.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(origin) && !request.url().startsWith("data:"))
      problems.push(`asked for ${request.url()}`);
  });
}

const extras = {
  /** A new tab costs more than most tests do, so the last one is used unless `fresh`. */
  async open(address, fresh) {
    if (fresh) await page?.close();
    if (fresh || !page) await createPage();
    else await page.goto("about:blank");
    origin = address.split("#")[0];
    await page.goto(address);
  },
  async renderers() {
    const root = await browser.newBrowserCDPSession();
    const { processInfo } = await root.send("SystemInfo.getProcessInfo");
    return processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [path, ...parameters] = JSON.parse(line);
  const [first, second] = path.split(".");
  const owner = second ? page[first] : first in extras ? extras : page;
  const value = await owner[second ?? first](...parameters).catch((error) => {
    problems.push(error.message);
  });
  const plain = first === "evaluate" || first in extras ? value : null;
  console.log(JSON.stringify({ value: plain ?? null, problems: problems.splice(0) }));
}
await browser.close();
