/** Says which package is too old. This folder imports no name that an old version lacks, so that it gets here. */
import { assertInstalled } from '../../util/versions.js'

assertInstalled('railtrace/langchain', 'langchain', { from: '1.5.0', below: '2' })
