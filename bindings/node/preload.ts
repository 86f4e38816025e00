// Resolves the kit's module names to this copy, whether or not the app depends on the package. Workers run this too.

import { registerHooks } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const KIT_MODULES = new Set([
  'abilitykit',
  '@kit.AbilityKit',
  '@kit.AgentFrameworkKit',
  '@kit.IPCKit',
  '@kit.BasicServicesKit',
]);

registerHooks({
  resolve(specifier, context, nextResolve) {
    if (!KIT_MODULES.has(specifier)) return nextResolve(specifier, context);
    const file = context.conditions.includes('import') ? 'index.mjs' : 'index.js';
    return { url: pathToFileURL(join(__dirname, file)).href, shortCircuit: true };
  },
});
