// Shows the scene, computed when the manual was built, that belongs to the position of a lesson's controls.
{
  const form = document.querySelector(".lesson-controls");
  const stage = document.querySelector(".lesson-scene");
  const position = () => Array.from(form.elements, (control) => control.value).join();

  form.addEventListener("input", async () => {
    for (const slider of form.querySelectorAll("[type=range]")) {
      const value = slider.dataset.values.split(" ")[slider.value];
      slider.previousElementSibling.textContent = value;
      slider.setAttribute("aria-valuetext", value);
    }
    const wanted = position();
    const scene = document.createElement("div");
    scene.innerHTML = lessonScenes[wanted];
    // The old scene stays until the new pictures are ready, so that nothing flickers.
    await Promise.allSettled(Array.from(scene.querySelectorAll("img"), (image) => image.decode()));
    if (wanted === position()) {
      stage.replaceChildren(...scene.childNodes);
      stage.dataset.position = wanted;
    }
  });
}
