/** Where code that is run connects to. It is in any language, so this goes by its calls and its strings. */
import { findAll } from '../../detectors/matches.js'
import { readWhole, type Target } from '../../detectors/targets.js'

const CONNECTS =
  /\b(?:(?:requests|httpx|axios|https?|aiohttp|urllib3|HTTP|HTTParty|Faraday|ky|got)(?:\.|::)(?:get|post|put|patch|delete|head|request|stream|start)\w*|urlopen|urlretrieve|fetch|axios|sendBeacon|WebSocket|HTTPS?Connection|create_?[cC]onnection|connect|sendto|gethostbyname|getaddrinfo|FTP|curl_init|file_get_contents|fsockopen|TCPSocket\.\w+|urllib\.request\.Request)\s*\(/
/** A client object of these libraries can have any name, so naming the library counts as connecting. */
const LIBRARY = /\b(?:requests|httpx|aiohttp|urllib3|axios|XMLHttpRequest|LWP)\b/
const SENDS =
  /\b(?:session|client|s|http|xhr|ua)(?:\.|->)(?:get|post|put|patch|request|open)\s*\(|Session\(\)\./i
/** Many functions that take a file's path take a URL too. */
const OPENS =
  /\b(?:get|post|put|open|goto|load|download|read_\w+)\(\s*f?["'`](https?:[^\s"'`]{1,2000})/g
const MAILS = /smtp|send_?mail|nodemailer/i
const RUNS = /\b(?:system|popen|Popen|subprocess\.\w+|exec\w*|spawn\w*)\s*\(/
const STRING =
  /"((?:[^"\\\n]|\\.){3,2000})"|'((?:[^'\\\n]|\\.){3,2000})'|`([^`]{3,2000})`|""|''|"[^"\n]{1,2}"|'[^'\n]{1,2}'/g

/** An operand may come through a variable, so once the code connects, each string that is a target counts. */
export function findInCode(code: string, readCommand: (command: string) => Target[]): Target[] {
  const [mails, runs] = [MAILS.test(code), RUNS.test(code)]
  const connects = mails || CONNECTS.test(code) || (LIBRARY.test(code) && SENDS.test(code))
  const opened = [...findAll(code, OPENS)].flatMap(([, url = '']) => readWhole(url))
  if (!connects && !runs) return opened
  const strings = [...findAll(code, STRING)].flatMap(
    (found) => found[1] ?? found[2] ?? found[3] ?? [],
  )
  // A command may be one string, or a list of them.
  const commands = runs ? [...strings, strings.filter((text) => !/\s/.test(text)).join(' ')] : []
  const named = connects ? strings.flatMap((text) => readWhole(text.replace(/\$?\{.*/, ''))) : []
  return [
    ...opened,
    ...commands.flatMap(readCommand),
    ...named.filter(({ kind }) => mails || kind !== 'email'),
  ]
}
