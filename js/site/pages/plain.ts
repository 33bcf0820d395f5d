// The page of a site with no task: it runs the model on made-up inputs.
import { madeUpFeeds } from '../samples.js';
import { enqueue, part, runAndTime, settings, start } from './shell.js';

start((opening) => {
  const run = (): Promise<void> =>
    enqueue(async () => {
      const [session, feeds] = [await opening, madeUpFeeds(settings.info.inputs)];
      await runAndTime(session, () => session.run(feeds).then(() => feeds));
    });
  part('again').onclick = run;
  return run();
});
