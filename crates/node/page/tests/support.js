// A real node in a scratch folder, and headless Chromium on its page.
// WEIR names the binary, and CHROMIUM the browser if it is not on the PATH.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** It only turns a hang into a failure. */
const PATIENCE_MS = 60_000;
export const SECRET = "hunter2-0123456789";

export async function until(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `never came true: ${condition}`);
    await sleep(25);
  }
}

export const lines = (events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");
export const numbered = (count, make = (n) => ({ n })) =>
  lines(Array.from({ length: count }, (_, n) => make(n)));

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export function launch() {
  const found = process.env.PATH.split(delimiter).flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
  );
  const executablePath = process.env.CHROMIUM ?? found.find(existsSync);
  assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export class Node {
  folder = mkdtempSync(join(tmpdir(), "weir-page-"));
  #binary = resolve(process.env.WEIR ?? assert.fail("name the binary in WEIR"));
  #options = {
    cwd: this.folder,
    env: { PATH: process.env.PATH, HOME: this.folder, WEIR_STATE: "state", NO_PROXY: "*", API_KEY: SECRET },
  };

  write(name, content) {
    mkdirSync(dirname(join(this.folder, name)), { recursive: true });
    writeFileSync(join(this.folder, name), content);
  }

  read(name) {
    return existsSync(join(this.folder, name)) ? readFileSync(join(this.folder, name), "utf8") : "";
  }

  /** Runs a command with the node's state folder, and returns what it prints. */
  weir(words, input = "") {
    const { status, stdout, stderr } = spawnSync(this.#binary, words, {
      ...this.#options,
      input,
      encoding: "utf8",
    });
    assert.equal(status, 0, stderr);
    return stdout;
  }

  /** With no pipelines, there is no stack. */
  async start(pipelines = {}) {
    for (const [name, text] of Object.entries(pipelines)) this.write(`pipelines/${name}.weir`, text);
    this.process = spawn(this.#binary, ["serve", "--listen", "0"], {
      ...this.#options,
      stdio: ["ignore", "ignore", "pipe"],
    });
    let log = "";
    this.process.stderr.on("data", (text) => (log += text));
    await until(() => {
      assert.equal(this.process.exitCode, null, log);
      return (this.address = /listening on (http:[^;]+);/.exec(log)?.[1]);
    });
    this.token = this.read("state/token").trim();
    return this;
  }

  async call(method, path, body) {
    const answer = await fetch(`${this.address}/api/v1/${path}`, {
      method,
      body,
      headers: { Authorization: `Bearer ${this.token}` },
    });
    assert.ok(answer.ok, await answer.clone().text());
    return answer.json();
  }

  push(topic, events) {
    return this.call("POST", `topics/${topic}/events`, events);
  }

  async stop() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** Also gathers the page's faults: exceptions, breaches of its policy, and requests that go astray or show the token. */
export async function visit(browser, node, { link = `#token=${node.token}`, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const faults = [];
  const check = (url) => {
    const isOwn = url
      .replace(/^blob:/, "")
      .replace(/^ws/, "http")
      .startsWith(node.address);
    if (!isOwn || url.includes(node.token)) faults.push(`a request for ${url}`);
  };
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => check(request.url()));
  page.on("websocket", (socket) => check(socket.url()));
  await page.goto(`${node.address}/${link}`);
  return { page, faults };
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: typeof name === "string" });
export const goTo = (page, view) => page.getByRole("navigation").getByRole("link", { name: view }).click();

/** Replaces the text of the view's editor, with the keys that a person would use. */
export async function write(page, pipeline) {
  await page.getByRole("textbox", { name: "Pipeline" }).press("Control+a");
  await page.keyboard.insertText(pipeline);
}

export async function run(page, pipeline) {
  await write(page, pipeline);
  await page.keyboard.press("Control+Enter");
}
