import type { Rail, Rails } from '../../engine/types.js'
import { createRails } from '../../methods/create-rails.js'
import { patternRail } from '../../rails/pattern-rail.js'
import { piiRail } from '../../rails/pii-rail.js'
import { secretsRail } from '../../rails/secrets-rail.js'
import { toolRail } from '../../rails/tool-rail.js'
import { allow } from '../../verdict/outcome.js'

/** Has a bug on purpose: it takes anything that starts with `{` for valid JSON. */
const jsonPayload: Rail = {
  name: 'json-payload',
  check: ({ text }) =>
    text.startsWith('{')
      ? allow({ metadata: { keys: Object.keys(JSON.parse(text)).length } })
      : allow(),
}

/** With `restore`, the user gets back what was masked in their own words. */
export function createDemoRails(restore: boolean): Rails {
  const injection = patternRail({
    name: 'injection',
    patterns: { override: /\bignore\s+(?:(?:all|your|the|previous|prior)\s+){1,3}instructions\b/i },
  })
  const legal = patternRail({
    name: 'legal',
    mode: 'monitor',
    patterns: { threat: ['lawyer', 'lawsuit'] },
  })
  return createRails({
    input: [piiRail({ mask: true, restore }), injection, jsonPayload, legal],
    output: [piiRail({ mask: true }), secretsRail()],
    toolCall: [toolRail()],
    // Stands for a person, who would be shown the call and the reason.
    onAsk: () => false,
    streaming: { chunkSize: 80, contextSize: 30 },
  })
}
