// Hides the fields and connections that do not fit the chosen kind or audience. Hidden fields are not sent.
"use strict";
{
  const show = (field, fits) => {
    field.disabled = !fits;
    field.closest(".form-row").classList.toggle("hidden", !fits);
  };
  const offerConnections = (kind) => {
    const environment = kind.form.elements.environment?.value;
    for (const option of kind.closest(".inline-related, form").querySelectorAll("option[data-fits]")) {
      const isElsewhere = Boolean(environment) && option.dataset.environment !== environment;
      option.hidden = option.disabled = isElsewhere || !option.dataset.fits.split(" ").includes(kind.value);
      if (option.hidden && option.selected) option.parentElement.value = "";
    }
  };
  const showWhatFits = () => {
    for (const select of document.querySelectorAll("select[name=kind], select[name$='-kind']")) {
      for (const field of select.closest(".inline-related, form").querySelectorAll("[data-kinds]")) {
        show(field, field.dataset.kinds.split(" ").includes(select.value));
      }
      offerConnections(select);
      for (const section of select.closest(".inline-related, form").querySelectorAll("fieldset:has([data-kinds])")) {
        section.classList.toggle("hidden", !section.querySelector(".form-row:not(.hidden)"));
      }
    }
    for (const select of document.querySelectorAll("select[name$=audience]")) {
      for (const field of select.closest(".inline-related, form").querySelectorAll("[data-audience]")) {
        show(field, !select.disabled && field.dataset.audience === select.value);
      }
    }
  };
  for (const type of ["DOMContentLoaded", "change", "formset:added"]) {
    document.addEventListener(type, showWhatFits);
  }
}
