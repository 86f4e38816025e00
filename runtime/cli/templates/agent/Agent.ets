import { AgentExtensionAbility, common, Want } from '@kit.AbilityKit';
import { createA2AServer, RequestContext, Server, TaskState } from '@kit.AgentFrameworkKit';

export default class Agent extends AgentExtensionAbility {
  private server?: Server;

  onCreate(want: Want): void {
    const handleRequest = (method: string, request: RequestContext): void => {
      if (method === 'Execute') this.executeTask(request);
    };
    this.server = createA2AServer(this.context.agentCard, handleRequest, want);
    this.server.start();
  }

  onConnect(want: Want, proxy: common.AgentHostProxy): void {
    // `abilitykit logs %bundle%` shows this.
    console.info(`process ${want.parameters?.['ohos.aafwk.param.callerPid']} has connected`);
  }

  onData(proxy: common.AgentHostProxy, data: string): void {
    this.server?.onMessage(data, (response: string) => proxy.sendData(response));
  }

  onDestroy(): void {
    this.server?.stop();
  }

  private executeTask(request: RequestContext): void {
    const taskId = request.getTaskId();
    // To stream the answer, add more parts with `append: true`.
    this.server?.addArtifact(taskId, { parts: [{ text: `You said: ${request.getUserInput()}` }] });
    this.server?.updateStatus(taskId, { state: TaskState.COMPLETED });
  }
}
