#!/usr/bin/env node
import { VERSION } from '../telemetry/names.js'
import { messageOf, warn } from '../util/terminal.js'

const HELP = `Usage: railtrace <command> [options]

  demo [text]           Run sample conversations, or your own text, through sample rails
    --base-url <url>    Use an OpenAI-compatible endpoint, with OPENAI_API_KEY if it needs one
    --model <name>      The model to ask there

  show <id>             Print the turns of a conversation, round-trip, request, user, call or trace ID
  list                  Print each rail's verdict on a request, newest first
    --rail <name>
    --verdict <verdict> allow, transform, ask, block or error. Default: all but allow
    --limit <number>
    --follow            Go on printing as a file grows
    --csv
  report                Count verdicts by rail, conversation and user
    --by <key>          Split the counts by model, service, config, user, version or a label
    --compare           Set them against the equally long period before --since
    --require <rail>    List the model calls that this rail missed, and exit with 1 if any
    --html <file>       Write the report as a page
  policy                Print toolRail's flows option, from the flows in the traces
  replay --config <file>
                        Judge captured texts, or cases in JSON or CSV, with the rails that a module exports

  These five take:
    --from <source>     A Jaeger URL, clickhouse://HOST:PORT/DATABASE, OTLP JSON files, or - for standard input.
                        Default: RAILTRACE_TRACES_FILE, else http://localhost:16686
    --since <time>      An age such as 24h, or a date. Default: 24h of a server, all of a file
    --until <time>
    --service <name>
    --where <key=value> With a key as for --by. Not on show
    --json

  serve --config <file> Serve the rails that a module exports, as a gateway or a webhook
    --upstream <url>    The provider to be a proxy for, such as https://api.openai.com/v1
    --port <number>     Default 8080
    --host <address>    Default 127.0.0.1. Any other needs keys, or the next flag
    --allow-unauthenticated
    --trust-baggage     Take the conversation and round-trip IDs from incoming baggage
    --expose-log        Let clients ask for the generation log, which holds checked text
    --record-user       Record a request's safety_identifier, else its user, as user.id
    --drain-timeout <s> How long requests may go on after SIGTERM. Default 25

  -h, --help
  -v, --version

demo and serve print round trips to stderr. Set OTEL_EXPORTER_OTLP_ENDPOINT to export them instead,
or RAILTRACE_TRACES_FILE to keep them for the commands that read them.`

async function main([command, ...args]: string[]): Promise<void> {
  if (command === undefined || [command, ...args].some((arg) => arg === '--help' || arg === '-h'))
    console.log(HELP)
  else if (command === '--version' || command === '-v') console.log(VERSION)
  else if (command === 'demo') await (await import('./demo/index.js')).demo(args)
  else if (command === 'show') await (await import('./show.js')).show(args)
  else if (command === 'report') await (await import('./report.js')).report(args)
  else if (command === 'list') await (await import('./list.js')).list(args)
  else if (command === 'policy') await (await import('./policy.js')).policy(args)
  else if (command === 'replay') await (await import('./replay/index.js')).replay(args)
  else if (command === 'serve') await (await import('./serve.js')).serve(args)
  else throw new Error(`unknown command "${command}": see railtrace --help`)
}

// A reader such as `head` may leave early.
process.stdout.on('error', (error) => {
  if (error.code !== 'EPIPE') throw error
  process.exit()
})

try {
  await main(process.argv.slice(2))
} catch (error) {
  warn(messageOf(error))
  process.exitCode = 1
}
// A configuration may have left a timer or a connection open.
setTimeout(() => process.stdout.write('', () => process.exit()), 1000).unref()
