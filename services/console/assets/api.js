// Asks the API.

/**
 * The answer at `/api/PATH`. It fails with a message that is fit to show.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(path, signal) {
  // The origin leaves out any credentials in the page's address, which fetch would refuse.
  const response = await fetch(`${location.origin}/api/${path}`, { signal }).catch(() => {
    throw new Error("Slotkeep does not answer. Is `slotkeep run` still running?");
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ message: `the answer was HTTP ${response.status}` }));
  throw new Error(problem.message);
}
