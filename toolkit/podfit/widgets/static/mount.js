// Follows each script, and gives its `render` the model of the widget that owns this view.
export default {
  async render({ model, el }) {
    const owner = await model.widget_manager.get_model(model.get("owner"));
    const lent = Object.fromEntries(["get", "set", "save_changes", "send"].map((name) => [name, owner[name].bind(owner)]));
    const cleanUp = render({ model: { ...lent, on: (event, listener) => owner.on(event, listener, el) }, el });
    return () => {
      owner.off(null, null, el);
      cleanUp?.();
    };
  },
};
