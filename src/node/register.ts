/** `node --import railtrace/register app.js` */
import { inHookThread } from '../patches/import-hook.js'
import { startTelemetry } from './start.js'

if (!inHookThread) startTelemetry()
