// An agent on the official A2A SDK's server. It prints its URL, and requires the token in argv, if there is one.
// A second argument is a directory with `cert.pem` and `key.pem`, for HTTPS.
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';

import { TaskState } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { UserBuilder, agentCardHandler, jsonRpcHandler } from '@a2a-js/sdk/server/express';
import express from 'express';

const [token, tlsDirectory] = process.argv.slice(2);

const executor = {
  async execute({ taskId, contextId, userMessage, task }, bus) {
    const input = userMessage.parts[0].content.value;
    const status = { state: TaskState.TASK_STATE_SUBMITTED };
    bus.publish(AgentEvent.task(task ?? { id: taskId, contextId, status, artifacts: [], history: [userMessage] }));
    const needsInput = input === 'ask';
    const value = needsInput ? 'who?' : `${task ? 'hello' : 'echo:'} ${input}`;
    const artifact = { artifactId: crypto.randomUUID(), parts: [{ content: { $case: 'text', value } }] };
    bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact }));
    const state = needsInput ? TaskState.TASK_STATE_INPUT_REQUIRED : TaskState.TASK_STATE_COMPLETED;
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: { state } }));
    bus.finished();
  },
  async cancelTask() {},
};

const app = express();
const readPem = (name) => fs.readFileSync(`${tlsDirectory}/${name}.pem`);
const server = tlsDirectory
  ? https.createServer({ cert: readPem('cert'), key: readPem('key') }, app)
  : http.createServer(app);
server.listen(0, '127.0.0.1', () => {
  const url = `${tlsDirectory ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
  const card = {
    name: 'SDK Echo',
    description: 'Repeats a message',
    version: '1.0',
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: true },
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    skills: [],
  };
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
  const checkToken = (request, response, next) =>
    !token || request.headers.authorization === `Bearer ${token}` ? next() : response.sendStatus(401);
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/rpc', checkToken, jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  console.log(url);
});
