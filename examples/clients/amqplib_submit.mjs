// Run a job from Node, print its events, and exit with its code.
//
//   npm install && node amqplib_submit.mjs "$(covey url)" echo hello

import { randomUUID } from "node:crypto";
import { connect } from "amqplib";

const [url, ...command] = process.argv.slice(2);
const job = randomUUID();
const id = `submit-${job}`;

const connection = await connect(url);
const channel = await connection.createChannel();
const { queue } = await channel.assertQueue("", { exclusive: true });
// Subscribe first, or a short job could end unheard.
await channel.bindQueue(queue, "covey", `covey.evt.job.*.${job}`);
await channel.bindQueue(queue, "covey", `covey.evt.command.rejected.${id}`);

const body = { type: "job.submit", id, data: { job, command } };
channel.publish("covey", "covey.cmd.job.submit", Buffer.from(JSON.stringify(body)), {
  persistent: true,
});

process.exitCode = await new Promise((resolve) => {
  const hear = (message) => {
    const { type, data } = JSON.parse(message.content);
    if (type === "command.rejected") {
      console.error(data.message);
      return resolve(1);
    }
    console.log(type, job);
    if (["job.succeeded", "job.failed", "job.cancelled"].includes(type)) resolve(data.exit_code);
  };
  channel.consume(queue, hear, { noAck: true });
});
await connection.close();
