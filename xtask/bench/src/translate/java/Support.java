import java.io.ByteArrayOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.WeakReference;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The part of a translated program that is always the same. It has no lambdas, which would slow the start. */
abstract class Support implements Runnable {
    // Tags of records.rs.
    private static final int STR = 3;
    private static final int CALL = 6;

    private static final ByteArrayOutputStream RECORDS = new ByteArrayOutputStream();
    private static final List<Thread> SPAWNED = new ArrayList<>();

    /** How many times to call main, and then its arguments. */
    private String[] commandLine;

    abstract void initialise();

    abstract void callMain(long[] arguments);

    final void start(String[] words) {
        commandLine = words;
        new Task(this).start();
    }

    @Override
    public final void run() {
        long[] arguments = new long[commandLine.length - 1];
        for (int i = 0; i < arguments.length; i++) {
            arguments[i] = Long.parseLong(commandLine[i + 1]);
        }
        initialise();
        for (int left = Integer.parseInt(commandLine[0]); left > 0; left--) {
            long began = System.nanoTime();
            callMain(arguments);
            for (long handle = 1; spawned(handle) != null; handle++) {
                join(handle);
            }
            new Line().end(CALL, System.nanoTime() - began);
        }
        try (FileOutputStream out = new FileOutputStream(FileDescriptor.out)) {
            RECORDS.writeTo(out);
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
        Runtime.getRuntime().halt(0);
    }

    /** A thread with a deep stack, whose failure ends the process. */
    private static final class Task extends Thread {
        private Runnable work;

        Task(Runnable work) {
            super(null, null, "program", 64L << 20);
            this.work = work;
        }

        @Override
        public void run() {
            try {
                work.run();
                work = null;
            } catch (Throwable failure) {
                failure.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }
    }

    static long spawn(Runnable work) {
        synchronized (SPAWNED) {
            Thread thread = new Task(work);
            SPAWNED.add(thread);
            thread.start();
            return SPAWNED.size();
        }
    }

    private static Thread spawned(long handle) {
        synchronized (SPAWNED) {
            return handle <= SPAWNED.size() ? SPAWNED.get((int) handle - 1) : null;
        }
    }

    static void join(long handle) {
        try {
            spawned(handle).join();
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    /** The records of one line, kept apart from those of other threads until it ends. */
    static final class Line {
        private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

        Line add(int tag, long number) {
            bytes.write(tag);
            for (int shift = 0; shift < Long.SIZE; shift += Byte.SIZE) {
                bytes.write((int) (number >> shift));
            }
            return this;
        }

        Line add(String text) {
            if (text == null) {
                return add(STR, -1);
            }
            add(STR, text.length()).bytes.writeBytes(text.getBytes(StandardCharsets.ISO_8859_1));
            return this;
        }

        void end(int tag, long number) {
            RECORDS.writeBytes(add(tag, number).bytes.toByteArray());
        }
    }

    static void require(boolean condition) {
        if (!condition) {
            throw new AssertionError();
        }
    }

    /** Always a new object, which String.concat does not promise. */
    static String concat(String first, String second) {
        String both = first.concat(second);
        return both == first || both == second ? new String(both) : both;
    }

    static <T> WeakReference<T> weaken(T target) {
        return target == null ? null : new WeakReference<>(target);
    }

    static <T> T strengthen(WeakReference<T> weak) {
        return weak == null ? null : weak.get();
    }

    static VarHandle handle(Class<?> owner, String field, Class<?> type, boolean isStatic) {
        try {
            MethodHandles.Lookup lookup = MethodHandles.lookup();
            return isStatic ? lookup.findStaticVarHandle(owner, field, type) : lookup.findVarHandle(owner, field, type);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }
}
