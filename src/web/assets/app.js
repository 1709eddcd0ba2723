// The page's entry point.
import { byId, pair } from './api.js';
import { dropOutdatedEdits, restoreDrafts, watchDrafts } from './drafts.js';
import { showPresets, watchFolders } from './folders.js';
import { watchForms } from './forms.js';
import { goLive } from './live.js';
import { fillPanes, watchPanes } from './panes.js';

document.getElementById('language')?.addEventListener('click', ({ currentTarget }) => {
  document.cookie = `offpeak_lang=${/** @type {HTMLElement} */ (currentTarget).lang}; path=/; max-age=34560000; samesite=lax`;
  location.reload();
});

if (document.body.dataset.mode === 'pair') pair();

if (document.body.dataset.mode === 'live') {
  // First, while the page is still exactly what the server sent.
  goLive(() => {
    dropOutdatedEdits();
    restoreDrafts();
    showPresets();
    fillPanes();
  });
  // Safari empties the storage of a site that has not been used for a week, and keeps its cookie.
  byId('keyless').hidden = localStorage.getItem('key') !== null;
  watchDrafts();
  watchForms();
  watchFolders();
  watchPanes();
}
