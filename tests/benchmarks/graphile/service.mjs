// The least that a webhook service on graphile-worker must do: check a key, store the message, sign and send it, and
// keep the attempt. Usage: node service.mjs web PORT, or node service.mjs worker CONCURRENCY
import crypto from "node:crypto";
import http from "node:http";
import consumers from "node:stream/consumers";
import * as graphile from "graphile-worker";
import pg from "pg";
import * as undici from "undici";

const pgPool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pgPool.on("error", console.error).on("connect", (client) => client.on("error", console.error));
const common = { pgPool, logger: new graphile.Logger(() => () => {}) };
const sha256 = (text) => crypto.createHash("sha256").update(text).digest("hex");

// Each is prepared under its name.
const STATEMENTS = {
  findKey: "SELECT FROM keys WHERE digest = $1",
  addEndpoint: "INSERT INTO endpoints (event_type, url) VALUES ($1, $2)",
  addMessages: `
    WITH new AS (INSERT INTO messages (event_type, body) SELECT * FROM unnest($1::text[], $2::text[]) RETURNING *)
    SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
      SELECT ROW('deliver', json_build_object('id', id, 'url', url), NULL, NULL, NULL, NULL, NULL, NULL)
        ::graphile_worker.job_spec
      FROM new JOIN endpoints USING (event_type)
    ))`,
  findBody: "SELECT body FROM messages WHERE id = $1",
  addAttempt: "INSERT INTO attempts (message_id, status_code, duration_ms) VALUES ($1, $2, $3)",
};
const run = (name, ...values) => pgPool.query({ name, text: STATEMENTS[name], values });

const publish = (messages) =>
  run("addMessages", messages.map((each) => each.event_type), messages.map((each) => JSON.stringify(each.payload)));
const ROUTES = {
  "/api/endpoints": ({ event_types, channels }) => run("addEndpoint", event_types[0], channels[0].url),
  "/api/messages": (message) => publish([message]),
  "/api/messages/batch": ({ messages }) => publish(messages),
};

async function statusFor(request) {
  if (request.url === "/healthz") return 200;
  const { rowCount } = await run("findKey", sha256(request.headers.authorization));
  if (!rowCount) return 401;
  await ROUTES[request.url](await consumers.json(request));
  return 202;
}

async function deliver({ id, url }) {
  const { body } = (await run("findBody", id)).rows[0];
  const began = Date.now();
  const timestamp = String(Math.trunc(began / 1000));
  const signed = crypto.createHmac("sha256", "a secret").update([id, timestamp, body].join(".")).digest("base64");
  const answer = await undici.request(url, {
    method: "POST",
    headers: { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signed}` },
    body,
  });
  await answer.body.dump();
  await run("addAttempt", id, answer.statusCode, Date.now() - began);
  if (answer.statusCode > 299) throw new Error("The receiver refused it.");
}

const [command, number] = [process.argv[2], Number(process.argv[3])];
if (command === "web") {
  await graphile.runMigrations(common);
  await pgPool.query(`
    CREATE TABLE keys AS SELECT '${sha256(`Bearer ${process.env.KEY}`)}' AS digest;
    CREATE TABLE endpoints (event_type text PRIMARY KEY, url text);
    CREATE TABLE messages (id bigserial PRIMARY KEY, event_type text, body text);
    CREATE TABLE attempts (
      id bigserial PRIMARY KEY, message_id bigint REFERENCES messages, at timestamptz DEFAULT now(),
      status_code int, duration_ms int
    );
    CREATE INDEX ON attempts (message_id)`);
  const server = http.createServer(async (request, response) => {
    response.writeHead(await statusFor(request), { "Content-Length": 2 }).end("{}");
  });
  server.listen(number, "127.0.0.1");
} else {
  undici.setGlobalDispatcher(new undici.Agent({ keepAliveTimeout: 60_000 }));
  // Its documented settings for the highest throughput.
  const worker = { concurrentJobs: number, localQueue: { size: number + 1 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  await graphile.run({ ...common, taskList: { deliver }, preset: { worker } });
}
